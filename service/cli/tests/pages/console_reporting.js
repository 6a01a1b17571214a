// Reports from the console: a tuning run and its plan, a soak, and a schedule's.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { allowed, review, withPage } from "./browser.js";
import { confirm, open, press, serve, shows, signIn, titled, tokenOf } from "./server.js";

/** @import {Page} from "playwright-core" */

let server = await serve();

/** @param {Page} page */
async function aTuningRunIsFollowedAndItsPlanMade(page) {
  await open(page, "Reports");
  await press(page, "Tune");
  allowed.failures = true;
  await confirm(page, { Workload: "jobs: [{name: x, hots: gpu001}]" });
  await shows(page, "did you mean `hosts`");
  allowed.failures = false;
  await page.getByLabel("Or take it from a file").setInputFiles("workload.yaml");
  await review(page, "tune-dialog");
  await confirm(page, { "Runs of the twin": "30" });
  await titled(page, "Watching the fabric");
  await review(page, "report-running");
  await titled(page, /^In simulation, step time falls by/);
  await review(page, "report-tuning");
  const [download] = await Promise.all([page.waitForEvent("download"), press(page, "Save YAML")]);
  assert.match(readFileSync(await download.path(), "utf8"), /^# In simulation/);
  await press(page, "Make its plan");
  await confirm(page);
  await titled(page, /changes to \d+ devices planned/);
  for (const text of ["gpu[001-004]", "What it rests on", "In simulation: ", "is lost at a reboot"])
    await shows(page, text);
  await review(page, "plan-tuned");
}

/** @param {Page} page */
async function aSoakIsStoppedAndAnotherLostInARestart(page) {
  const soak = async () => {
    await open(page, "Reports");
    await press(page, "Inspect");
    await page.getByLabel("Soak for").selectOption("5 minutes");
    await confirm(page, { "Only these devices": "leaf01" });
    await page.locator("progress[value]").waitFor();
  };
  await soak();
  await press(page, "Stop");
  await confirm(page);
  await titled(page, /^Soak undecided on 3 of 3 links; .*1 of 1 devices checked, 6 left out/);
  await review(page, "report-soak");
  await soak();
  allowed.failures = true;
  server.child.kill("SIGKILL");
  await shows(page, "The server is not answering");
  server = await serve(new URL(server.url).host);
  await shows(page, "The server stopped before it ended");
  allowed.failures = false;
  await open(page, "Reports");
  await shows(page, "In simulation, step time falls by");
  await review(page, "reports");
  await page.getByRole("row", { name: "scheduled" }).first().getByRole("link").click();
  await shows(page, "The one before");
  await review(page, "report-scheduled");
}

await withPage(async (page) => {
  await page.goto(server.url);
  await signIn(page, tokenOf("alice"));
  await shows(page, "7 of 7 devices read");
  await aTuningRunIsFollowedAndItsPlanMade(page);
  await aSoakIsStoppedAndAnotherLostInARestart(page);
  await page.goto(`${server.url}/?page=audit`);
  await shows(page, "stopped");
  const actions = await page.locator("td[data-label=Action]").allInnerTexts();
  assert.deepEqual(actions, ["started", "stopped", "started", "planned", "started"]);
});
