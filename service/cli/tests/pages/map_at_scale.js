// The server's own map of 512 switches and 16,384 NICs, with made-up loads.

import assert from "node:assert/strict";
import { COLOURS } from "../../../server/src/map/model.js";
import { logIn, ORIGIN, panelShows, pixelsIn, TOKEN, withPage } from "./browser.js";
import { eventually } from "./eventually.js";

/** @import {Fabric} from "../../../server/src/map/model.js" */

const HOT = { cable: "spine070:Ethernet264", nic: "leaf200:Ethernet80" };

const response = await fetch(`${ORIGIN}/api/v1/map`, {
  headers: { authorization: `Bearer ${TOKEN}` },
});
/** @type {Fabric} */
const fabric = await response.json();
const inTier = [0, 1, 2, 3].map(
  (tier) => fabric.devices.filter((device) => device.tier === tier).length,
);
assert.deepEqual(inTier, [2048, 256, 128, 128]);
assert.ok(
  fabric.links.every(({ load, down }) => load === null && !down),
  "what is not read is unknown",
);
for (const [place, link] of fabric.links.entries()) {
  const [device, port] = link.ends[0];
  link.load = Object.values(HOT).includes(`${fabric.devices[device].name}:${port}`)
    ? 0.99
    : (place % 7) / 10;
}

await withPage(async (page) => {
  await page.goto(ORIGIN);
  await page.locator("#login").waitFor();
  await page.route("**/api/v1/map", (route) => route.fulfill({ json: fabric }));
  await logIn(page, TOKEN);
  const hottest = await eventually(async () => {
    const pixels = await pixelsIn(page, COLOURS.slice(-1));
    assert.ok(pixels.length > 100, `${pixels.length} pixels are hot`);
    return pixels;
  });
  const lowest = hottest[hottest.length - 1];
  const cell = hottest.filter(({ y }) => y > lowest.y - 10);
  assert.ok(cell.length >= 36, `the hot NIC has ${cell.length} pixels`);

  await page.locator("canvas").click({ position: { x: lowest.x - 2, y: lowest.y - 2 } });
  await panelShows(page, HOT.nic);
  await page.locator("canvas").click({ position: hottest[50] });
  await panelShows(page, HOT.cable);
});
