// Uses the map as an operator would, on a lab with a switch and a port that have markup for names.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { alarmColour, COLOURS, VIEWS } from "../../../server/src/map/model.js";
import { logIn, ORIGIN, panelShows, pixelsIn, TOKEN, withPage } from "./browser.js";
import { eventually } from "./eventually.js";

/** @import {Alarm} from "../../../server/src/map/model.js" */
/** @import {Page} from "playwright-core" */

const [switchName, portName] = process.argv.slice(3);
const LINKS = 18;
/** Heights on the canvas at which there are only links between leaves and spines. */
const BETWEEN_TIERS = { from: 160, to: 200 };

/** @param {Page} page */
async function onlyTheRightTokenOpensIt(page) {
  await page.goto(ORIGIN);
  const refusal = page.waitForResponse(
    (response) => response.request().headers().authorization === "Bearer wrong",
  );
  await logIn(page, "wrong");
  assert.equal((await refusal).status(), 401);
  assert.equal(await page.locator("aside .row").count(), 0);
  await logIn(page, TOKEN);
  await page.getByText("16 of 16 devices read").waitFor();
  assert.ok(await page.locator("#login").isHidden());
}

/** @param {Page} page */
async function eachViewColoursAndListsTheLinks(page) {
  for (const { label, steps, show } of VIEWS) {
    await page.getByRole("button", { name: label, exact: true }).click();
    await panelShows(page, new RegExp(`^Worst links by ${label}$`, "i"));
    assert.deepEqual(await page.getByRole("button", { pressed: true }).allInnerTexts(), [label]);
    assert.ok((await page.locator("#legend").innerText()).includes(`${show(steps[3])}+`));
    assert.equal(await page.locator("aside .row").count(), LINKS);
  }
  // The lab has no errors, and is busy.
  await eventually(async () => {
    assert.notEqual((await linkPixels(page, [COLOURS[0]])).length, 0);
    assert.equal((await pixelsIn(page, COLOURS.slice(1))).length, 0);
  });
  await page.getByRole("button", { name: "Load", exact: true }).click();
}

/**
 * @param {Page} page
 * @param {string[]} colours
 */
const linkPixels = async (page, colours) =>
  (await pixelsIn(page, colours)).filter(({ y }) => y > BETWEEN_TIERS.from && y < BETWEEN_TIERS.to);

/** @param {Page} page */
async function aClickOnABusyLinkChartsItsPort(page) {
  const position = await eventually(
    async () => (await linkPixels(page, COLOURS.slice(1)))[0] ?? assert.fail("no busy link"),
  );
  await page.locator("canvas").click({ position });
  await panelShows(page, /:Ethernet\d+$/);
  await page.getByRole("button", { name: /^cabled to spine0\d:Ethernet\d+/ }).click();
  await panelShows(page, /^spine0\d:Ethernet\d+$/);
  await chartsTraffic(page);
}

/** @param {Page} page */
const chartsTraffic = (page) =>
  eventually(async () => {
    assert.match(
      await page.locator("aside h3").first().innerText(),
      /^Sent: .*, peak [\d.]+ Gb\/s$/,
    );
    const line = await page.locator("aside svg path").first().getAttribute("d");
    assert.match(line ?? "", /^M[\d. ]+h0L[\d. ]+h0/);
  });

/** @param {Page} page */
async function markupInNamesStaysText(page) {
  await page.getByLabel("Find a device").fill("<img");
  await panelShows(page, switchName);
  assert.equal(await page.locator("img").count(), 0);
  await page.getByRole("button", { name: `gpu001:${portName}` }).click();
  await panelShows(page, `${switchName}:Ethernet0`);
  await page.getByRole("button", { name: `cabled to gpu001:${portName}` }).click();
  await panelShows(page, `gpu001:${portName}`);
  await chartsTraffic(page);
  assert.equal(await page.locator("img").count(), 0);
}

/** @param {Page} page */
async function aStormIsListedAndBadgedAtItsCause(page) {
  writeFileSync("faults", `pause-storm=gpu001:${portName}`);
  await page.getByLabel("Find a device").fill("");
  await page.getByRole("button", { name: `critical: pause-storm at gpu001:${portName}` }).click();
  await panelShows(page, `gpu001:${portName}`);
  assert.equal(await page.locator("img").count(), 0);
  const red = alarmColour(/** @type {Alarm} */ ({ severity: "critical" }));
  assert.notEqual((await pixelsIn(page, [red])).length, 0);
}

/** @param {Page} page */
async function theJobThatItHitsIsListedWithItsLinks(page) {
  const job = { id: "7", name: switchName, hosts: "gpu[001-003]", start: "2026-01-01T00:00:00Z" };
  writeFileSync("jobs.yaml", JSON.stringify({ jobs: [job] }));
  await page.getByLabel("Find a device").fill("no such device");
  await page.getByRole("button", { name: "hit, hosts: 3" }).click();
  await panelShows(page, `Job 7 (${switchName})`);
  assert.equal(await page.locator("aside .row").count(), 3);
  assert.equal(await page.locator("img").count(), 0);
}

/** @param {Page} page */
async function aLostServerIsSaid(page) {
  await page.route("**/api/v1/map", (route) => route.fulfill({ body: "half an answ" }));
  await page.getByText("This map is out of date").waitFor();
}

await withPage(async (page) => {
  await onlyTheRightTokenOpensIt(page);
  await eachViewColoursAndListsTheLinks(page);
  await aClickOnABusyLinkChartsItsPort(page);
  await markupInNamesStaysText(page);
  await aStormIsListedAndBadgedAtItsCause(page);
  await theJobThatItHitsIsListedWithItsLinks(page);
  await aLostServerIsSaid(page);
});
