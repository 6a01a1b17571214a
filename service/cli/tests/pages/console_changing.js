// A day's changes: a plan, its approval, a freeze, applying it and rolling it back.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { review, withPage } from "./browser.js";
import {
  confirm,
  follow,
  open,
  press,
  search,
  serve,
  shows,
  signIn,
  titled,
  tokenOf,
} from "./server.js";

/** @import {Page} from "playwright-core" */

const KNOB = "hosts/gpu003/sys/class/net/eth0/ecn/roce_rp/rpg_hai_rate";
const server = await serve();

/** @type {(page: Page, name: string) => Promise<void>} */
async function become(page, name) {
  await page.getByRole("button", { name: "Sign out" }).click();
  await signIn(page, tokenOf(name));
  await shows(page, new RegExp(`^${name}, `));
}

/** @param {Page} page */
async function aPlanNeedsASecondPersonAndNoFreeze(page) {
  await open(page, "Changes");
  await press(page, "Make a plan");
  await confirm(page, { Parameters: "mlx5: {rpg_hai_rate: 499}", "Only these devices": "gpu003" });
  await titled(page, "1 change to 1 device planned");
  await shows(page, "500 Mb/s → 499 Mb/s");
  await press(page, "Apply as a trial");
  await confirm(page);
  await page
    .getByRole("log")
    .getByText(/approv/)
    .waitFor();
  await become(page, "reader");
  await shows(page, "yours is a reader's");
  assert.equal(await page.locator("main button:enabled").count(), 0);
  await become(page, "bob");
  await press(page, "Approve");
  await confirm(page);
  await page.getByRole("cell", { name: "approved" }).waitFor();
  await press(page, "Freeze");
  await confirm(page, { Reason: "<img src=f>" });
  await shows(page, /Changes are frozen, by bob .*<img src=f>/);
  await press(page, "Apply");
  await confirm(page);
  await page
    .getByRole("log")
    .getByText(/bob froze/)
    .waitFor();
  await review(page, "plan-frozen");
  assert.equal(readFileSync(KNOB, "utf8").trim(), "500");
  await press(page, "End the freeze");
  await confirm(page);
  await page.getByText("Changes are frozen,").waitFor({ state: "hidden" });
}

/** @param {Page} page */
async function itIsAppliedMeasuredAndRolledBack(page) {
  await press(page, "Apply");
  await page.getByLabel("Go on in spite of").check();
  await confirm(page, { "Measure for": "2" });
  await shows(page, "Measuring the fabric as it is");
  await page.reload();
  await titled(page, "1 change to 1 device applied");
  await shows(page, "Around the apply of");
  await page.getByRole("row", { name: /^throughput .*Gbps ± .*%/ }).waitFor();
  assert.equal(readFileSync(KNOB, "utf8").trim(), "499");
  await review(page, "plan-applied");
  await press(page, "Roll back");
  await page.getByLabel("Leave alone").check();
  await confirm(page, { "Measure for": "1" });
  await titled(page, "rolled back");
  assert.equal(readFileSync(KNOB, "utf8").trim(), "500");
  const id = new URL(page.url()).searchParams.get("plan") ?? "";
  await search(page, id.slice(0, 10));
  await follow(page, id);
  await page.goto(`${server.url}/?device=gpu003&port=eth0&range=5m`);
  await follow(page, `plan ${id} applied`);
  await titled(page, "rolled back");
}

/** @param {Page} page */
async function allOfItIsListed(page) {
  for (const name of ["Loops", "Changes"]) {
    await open(page, name);
    await titled(page, name);
    await review(page, name.toLowerCase());
  }
  await follow(page, "The audit trail");
  await titled(page, "Audit trail");
  await review(page, "audit");
  const rows = (await page.getByRole("row").allInnerTexts()).join("\n");
  const done =
    "alice planned,alice refused,bob approved,bob frozen,bob thawed,bob applied,bob rolled-back";
  for (const entry of done.split(","))
    assert.ok(rows.includes(entry.replace(" ", "\t")), `${entry} in ${rows}`);
}

/**
 * The page is on another port, and so of another origin. It has no way to send the token.
 * @param {Page} page
 */
async function anotherSitesPageCannotWrite(page) {
  const elsewhere = `http://127.0.0.1:${Number(new URL(server.url).port) - 1}/`;
  const other = await page.context().newPage();
  await other.route(elsewhere, (route) => route.fulfill({ contentType: "text/html", body: "" }));
  await other.goto(elsewhere);
  await other.evaluate(async (url) => {
    const request = { method: "POST", credentials: /** @type {const} */ ("include"), body: "{}" };
    await fetch(url, { ...request, mode: "no-cors" }).catch(() => {});
    await fetch(url, { ...request, headers: { "content-type": "application/json" } }).catch(
      () => {},
    );
  }, `${server.url}/api/v1/freeze`);
  await page.goto(`${server.url}/?page=changes`);
  await page.getByRole("button", { name: "Freeze", exact: true }).waitFor();
}

await withPage(async (page) => {
  await page.goto(server.url);
  await signIn(page, tokenOf("alice"));
  await shows(page, "7 of 7 devices read");
  await aPlanNeedsASecondPersonAndNoFreeze(page);
  await itIsAppliedMeasuredAndRolledBack(page);
  await allOfItIsListed(page);
  await anotherSitesPageCannotWrite(page);
});
