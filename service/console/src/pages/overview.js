// The first page: health, size and coverage, in words.

import { ALARMS, JOBS, LINKS, PLANS, UNCHECKED } from "../columns.js";
import { h } from "../dom.js";
import { health } from "../health.js";
import { fetchList } from "../list.js";
import { age, link, notice, section } from "../parts.js";
import { state } from "../state.js";
import { count, duration } from "../words.js";

/** @import {Child, Overview, Page} from "../types.js" */

/** @type {Page} */
export async function overview() {
  /** @type {(rows: number, page: string) => {rows: number, all: {page: string}}} */
  const first = (rows, page) => ({ rows, all: { page } });
  const [alarms, links, jobs, plans, unchecked] = await Promise.all([
    fetchList("lists/alarms", {}, { ...ALARMS, preview: first(6, "alarms") }),
    fetchList("lists/links", {}, { ...LINKS, preview: first(5, "links") }),
    fetchList("lists/jobs", {}, { ...JOBS, preview: first(4, "jobs") }),
    fetchList("lists/plans", {}, { ...PLANS, preview: first(3, "changes") }),
    fetchList("lists/unchecked", {}, UNCHECKED),
  ]);
  return {
    title: "Overview",
    body: () => [
      state.overview && headline(state.overview),
      alarms.total > 0 && section("Open alarms", alarms.draw()),
      state.overview && tiles(state.overview),
      section("Worst links", links.draw()),
      jobs.total > 0 && section("Jobs", jobs.draw()),
      plans.total > 0 && section("Latest changes", plans.draw()),
      Boolean(state.overview?.fresh) && section("What is not checked", unchecked.draw()),
    ],
  };
}

/** @param {Overview} it */
function headline({ server, interval_ns, info, troubles }) {
  const { tone, words } = health();
  const pace = `The server ${server} inspects the fabric every ${duration(interval_ns / 1e6).replace(/^1 /, "")}.`;
  const notes =
    info > 0 && ` It has ${count(info, "note")} of severity info, as a busy fabric does.`;
  return [
    h(
      `hgroup.notice.${tone}`,
      {},
      h("h1", {}, words),
      h("p", {}, state.stalled ? "What follows is as it was last known." : [pace, notes]),
    ),
    notice("critical", troubles),
  ];
}

/** @param {Overview} it */
function tiles(it) {
  const [all, unread] = [it.switches + it.hosts, it.old + it.not_read];
  /** @type {(title: string, figure: string, ...lines: Child[]) => Element} */
  const tile = (title, figure, ...lines) =>
    h(
      "div",
      {},
      h("h2", {}, title),
      h("p.figure", {}, figure),
      lines.map((line) => line && h("p", {}, line)),
    );
  const oldest = it.oldest_ns === null ? "" : `, the longest for ${age(it.oldest_ns)}`;
  return h(
    "div.tiles",
    {},
    tile(
      "Size",
      count(it.nics, "NIC"),
      `On ${count(it.hosts, "host")}, with ${count(it.switches, "switch")} and ${count(it.links, "link")}.`,
      it.running_jobs > 0 && `${count(it.running_jobs, "job")} running.`,
    ),
    tile(
      "Coverage",
      `${it.fresh.toLocaleString("en")} of ${count(all, "device")} read`,
      unread > 0 && link({ page: "devices" }, `${count(unread, "device")} not answering${oldest}.`),
      it.not_watched > 0 &&
        `${count(it.not_watched, "device")} in the topology that this server does not watch.`,
      it.checks_not_made > 0 &&
        h(
          "a",
          { href: "#what-is-not-checked" },
          `${count(it.checks_not_made, "check")} cannot be made on every device.`,
        ),
    ),
    tile(
      "This server",
      it.frozen ? "Is frozen" : it.may_write ? "May change devices" : "Only reads",
      it.has_receivers ? "It pages its receivers." : "It pages nobody, since it has no receivers.",
    ),
  );
}
