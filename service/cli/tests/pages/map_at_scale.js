// The server's own map of 512 switches and 16,384 NICs, with made-up pauses.

import assert from "node:assert/strict";
import { pixelsIn, review, withPage } from "./browser.js";
import { eventually } from "./eventually.js";
import { follow, open, serve, shows, titled } from "./server.js";

/** @import {MapAnswer} from "../../../console/src/types.js" */

const HOT = { cable: "spine070:Ethernet264", nic: "leaf200:Ethernet80" };
const RED = "#d21f2e";

const { url } = await serve();
/** @type {MapAnswer} */
const map = await (await fetch(`${url}/api/v1/map`)).json();
const { devices, links } = map.layout ?? assert.fail("the first answer has the layout");
assert.deepEqual(
  [0, 1, 2, 3].map((tier) => devices.filter((device) => device[2] === tier).length),
  [2048, 256, 128, 128],
);
assert.ok(
  map.values.every((value) => value === null) && !map.down.length,
  "what is not read is unknown",
);
assert.equal(
  (await (await fetch(`${url}/api/v1/map?layout=${map.layout_id}`)).json()).layout,
  null,
);
const values = links.map(([[device, port]], place) =>
  Object.values(HOT).includes(`${devices[device][0]}:${port}`) ? 0.99 : (place % 7) / 400,
);

await withPage(async (page) => {
  await page.route("**/api/v1/map?*", (route) =>
    route.fulfill({ json: { ...map, values, unread: [], alarms: [] } }),
  );
  await page.goto(`${url}/?page=map`);
  const hottest = await eventually(async () => {
    const pixels = await pixelsIn(page, [RED]);
    assert.ok(pixels.length > 100, `${pixels.length} pixels are hot`);
    return pixels;
  });
  const lowest = hottest[hottest.length - 1];
  const cell = hottest.filter(({ y }) => y > lowest.y - 10);
  assert.ok(cell.length >= 36, `the hot NIC has ${cell.length} pixels`);
  await review(page, "map-large");

  await page.locator("canvas").click({ position: { x: lowest.x - 2, y: lowest.y - 2 } });
  await titled(page, HOT.nic);
  await page.goBack();
  await eventually(async () => assert.ok((await pixelsIn(page, [RED])).length > 100));
  await page.locator("canvas").click({ position: hottest[50] });
  await titled(page, HOT.cable);

  await open(page, "Devices");
  await follow(page, "Next");
  await shows(page, "101 to 200 of 2,560");
  await follow(page, "Previous");
  await shows(page, /^1 to 100 of 2,560/);
});
