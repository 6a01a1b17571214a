// Which page an address names.

import { alarm } from "./pages/alarm.js";
import { alarms } from "./pages/alarms.js";
import { audit, changes } from "./pages/changes.js";
import { device, devices } from "./pages/devices.js";
import { job, jobs } from "./pages/jobs.js";
import { links, oneLink } from "./pages/links.js";
import { loops } from "./pages/loops.js";
import { map } from "./pages/map.js";
import { overview } from "./pages/overview.js";
import { plan } from "./pages/plan.js";
import { report, reports } from "./pages/reports.js";
import { search } from "./pages/search.js";
import { heading, link } from "./parts.js";

/** @import {Page, View} from "./types.js" */

/** By the value of `page`. */
const LISTS = new Map(
  Object.entries({ overview, map, alarms, devices, links, jobs, changes, audit, loops, reports }),
);

/**
 * By the first of these keys that the address has, each with its section.
 * @type {[string, Page, string][]}
 */
const THINGS = [
  ["port", oneLink, "links"],
  ["device", device, "devices"],
  ["alarm", alarm, "alarms"],
  ["job", job, "jobs"],
  ["plan", plan, "changes"],
  ["report", report, "reports"],
  ["search", search, ""],
];

/**
 * `id` is the same for addresses that differ only in a filter, a tab or the like.
 * @param {URLSearchParams} address
 * @returns {{open: Page, section: string, id: string}}
 */
export function route(address) {
  const id = JSON.stringify(["page", ...THINGS.map(([key]) => key)].map((key) => address.get(key)));
  const thing = THINGS.find(([key]) => !address.has("page") && address.has(key));
  if (thing) return { open: thing[1], section: thing[2], id };
  const name = address.get("page") ?? "overview";
  const missing = async () => failure("There is no such page.");
  return { open: LISTS.get(name) ?? missing, section: name === "audit" ? "changes" : name, id };
}

/** @type {(why: string) => View} */
export const failure = (why) => ({
  title: why,
  body: () => [heading("", why), link({}, "Go to the overview")],
});
