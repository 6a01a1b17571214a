// A server with no tokens, whose one agent has never come.

import assert from "node:assert/strict";
import { allowed, review, withPage } from "./browser.js";
import { open, serve, shows, titled } from "./server.js";

const server = await serve();
const EMPTY = {
  Overview: "0 of 1 device read",
  Map: "No links are known",
  Alarms: "No alarm is open",
  Devices: "never read",
  Links: "No links are known",
  Jobs: "No job is known",
  Changes: "There are no plans yet",
  Loops: "Caps senders",
  Reports: "this server has no tokens",
};

await withPage(async (page) => {
  await page.goto(server.url);
  await titled(page, "1 device not answering");
  for (const [name, text] of Object.entries(EMPTY)) {
    await open(page, name);
    await page.waitForFunction((name) => document.title.startsWith(name), name);
    await shows(page, text);
    assert.equal(await page.locator("main .actions button:enabled").count(), 0);
    await review(page, `${name.toLowerCase()}-empty`);
  }
  allowed.failures = true;
  for (const query of [
    "page=nothing",
    "device=<img>",
    "alarm=1",
    "plan=1",
    "report=..",
    "device=x&port=y",
  ]) {
    await page.goto(`${server.url}/?${query}`);
    await titled(page, /^There (is|are) no /);
  }
});
