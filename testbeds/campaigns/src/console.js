// Opens each page of the console whose URL is the first argument, and prints what it cost.

import { withPage } from "../../../service/cli/tests/pages/browser.js";
import { eventually } from "../../../service/cli/tests/pages/eventually.js";

const RUNS = 3;
const url = process.argv[2];
/** @type {(list: string) => Promise<string>} */
const firstId = (list) =>
  eventually(
    async () => (await (await fetch(`${url}/api/v1/lists/${list}?limit=1`)).json()).rows[0].id,
  );
const PAGES = [
  ...["overview", "map", "alarms", "devices", "links", "jobs", "changes", "loops", "reports"].map(
    (name) => `page=${name}`,
  ),
  "page=links&links.sort=a&links.filter=eth",
  `alarm=${await firstId("alarms")}`,
  `plan=${await firstId("plans")}`,
  `report=${await firstId("reports")}`,
  "device=sonic2048",
  "device=gpu0600&port=eth0",
  "job=1",
  "search=gpu06",
];

console.log(`${"page".padEnd(44)}usable: median, slowest   a refresh`);
await withPage(async (page) => {
  for (const query of PAGES) {
    const seconds = [];
    for (let run = 0; run < RUNS; run++) {
      await page.goto("about:blank");
      const began = performance.now();
      await page.goto(`${url}/?${query}`);
      // The title comes with the page's content. The map is painted in the frame after it.
      await page.waitForFunction(() => document.title.includes("·"));
      await page.evaluate(
        () => new Promise((done) => requestAnimationFrame(() => setTimeout(done))),
      );
      seconds.push((performance.now() - began) / 1000);
    }
    await page.evaluate(() => performance.clearResourceTimings());
    for (let refreshes = 0; refreshes < 3; refreshes++) await page.waitForResponse("**/overview?*");
    // Each route's largest answer, so that one that is fetched less often counts in full.
    const bytes = await page.evaluate(() => {
      const entries = /** @type {PerformanceResourceTiming[]} */ (
        performance.getEntriesByType("resource")
      );
      const routes = [...Map.groupBy(entries, ({ name }) => name).values()];
      return routes.reduce((sum, all) => sum + Math.max(...all.map((it) => it.transferSize)), 0);
    });
    const [, median, slowest] = seconds
      .toSorted((a, b) => a - b)
      .map((time) => `${time.toFixed(2)} s`);
    console.log(
      `${query.padEnd(52)}${median}, ${slowest}${`${Math.round(bytes / 1000)} KB`.padStart(12)}`,
    );
  }
});
