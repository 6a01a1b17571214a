// The list of links, and one link with both of its ends.

import { get, messageOf } from "../api.js";
import { plot } from "../chart.js";
import { ALARMS, LINKS, linkState } from "../columns.js";
import { h } from "../dom.js";
import { fetchList } from "../list.js";
import {
  exactly,
  facts,
  freshness,
  heading,
  link,
  notice,
  placeLink,
  section,
  tabs,
} from "../parts.js";
import { redraw } from "../state.js";
import { bits, duration, orUnknown, percent, perSecond } from "../words.js";
import { unreadNotice } from "./devices.js";

/** @import {Query} from "../api.js" */
/** @import {Rate} from "../chart.js" */
/** @import {Chart, Child, EndView, LinkView, Page} from "../types.js" */

/** @type {[string, string][]} */
const RANGES = [
  ["5m", "5 minutes"],
  ["1h", "1 hour"],
  ["6h", "6 hours"],
  ["24h", "1 day"],
  ["168h", "7 days"],
  ["720h", "30 days"],
];
const DEFAULT_RANGE = "1h";

/** @type {Rate[]} */
const RATES = [
  { key: "tx_bps", title: "Sent", show: bits, least: 1e9 },
  { key: "rx_bps", title: "Received", show: bits, least: 1e9 },
  { key: "paused", title: "Time paused", show: percent, least: 0.01 },
  { key: "tx_pause_frames", title: "Pause frames sent", show: perSecond, least: 2 },
  { key: "rx_pause_frames", title: "Pause frames received", show: perSecond, least: 2 },
  { key: "marks", title: "ECN marks", show: perSecond, least: 2 },
  { key: "drops", title: "Drops", show: perSecond, least: 2 },
  { key: "errors", title: "Errors", show: perSecond, least: 2 },
];

/** History is slower than the rest, so the page does not wait for it. */
let past = { key: "", due: 0, chart: /** @type {Chart | undefined} */ (undefined), error: "" };

/** @type {Page} */
export async function links() {
  const list = await fetchList("lists/links", {}, LINKS);
  const note =
    "Each figure is that of the worse end, of those that count it. A dash is a figure that is not known.";
  return {
    title: "Links",
    body: () => [heading("", "Links"), h("p.faint", {}, note), list.draw()],
  };
}

/** @type {Page} */
export async function oneLink(address) {
  const [only, range] = [
    { device: address.get("device"), port: address.get("port") },
    address.get("range") ?? DEFAULT_RANGE,
  ];
  const [it, alarms] = await Promise.all([
    /** @type {Promise<LinkView>} */ (get("link", only)),
    fetchList("lists/alarms", only, { ...ALARMS, empty: "No alarm touches it." }),
  ]);
  fetchPast({ ...only, since: `${range} ago` });
  const names = [it.a, it.b].flatMap((end) => (end ? `${end.device}:${end.port}` : []));
  const about = [
    it.b ? "Link" : "Port",
    it.speed_bps && bits(it.speed_bps),
    it.cable && `cable ${it.cable}`,
  ];
  return {
    title: names.join(" – "),
    body: () => [
      heading(
        about.filter(Boolean).join(", "),
        names.join(" – "),
        " ",
        it.state === "up" && !it.alarm ? "" : linkState({ ...it, unread: null }),
      ),
      notice(
        "warning",
        it.ends.map((end) => unreadNotice(end.device)),
      ),
      section("Alarms", alarms.draw()),
      section("History", tabs("Range", "range", RANGES, range), charts(names)),
      section("Now", h("div.ends", {}, it.ends.map(end))),
    ],
  };
}

/** @param {Query} query */
async function fetchPast(query) {
  const key = JSON.stringify(query);
  if (past.key !== key) past = { key, due: 0, chart: undefined, error: "" };
  const mine = past;
  if (Date.now() < mine.due) return;
  mine.due = Number.POSITIVE_INFINITY;
  try {
    [mine.chart, mine.error] = [await get("chart", query), ""];
  } catch (error) {
    mine.error = `history could not be read: ${messageOf(error)}`;
  }
  mine.due = Date.now() + (mine.error ? 5000 : (mine.chart?.step_ns ?? 0) / 3e6);
  redraw();
}

/**
 * @param {string[]} names
 * @returns {Child}
 */
function charts(names) {
  const { chart, error } = past;
  if (!chart) return error ? notice("warning", [error]) : h("p.faint", {}, "Reading history…");
  const marks = chart.marks.map(({ time, kind, id, what }) =>
    h(
      "li",
      {},
      h(`span.key.mark-${kind}`),
      exactly(time),
      " ",
      link({ [kind]: id }, kind === "plan" ? `plan ${id} ${what}` : what),
    ),
  );
  return [
    notice("warning", [
      error,
      chart.is_damaged && "history is damaged, so readings may be missing",
    ]),
    h(
      "div.plots",
      {},
      RATES.map((rate) => plot(chart, rate, names)),
    ),
    h(
      "p.faint",
      {},
      `Each point is the mean over ${duration(chart.step_ns / 1e6)}. A gap is a time in which nothing was measured.`,
    ),
    marks.length > 0 && h("ul.marks", { "aria-label": "Marked on the charts" }, marks),
  ];
}

/** @param {EndView} end */
function end({ device, port, rates, facts: settings }) {
  /** @type {[string, Child][]} */
  const figures = RATES.map(({ key, title, show }) => [
    title,
    rates && orUnknown(rates[key], show),
  ]);
  const state = rates?.up == null ? "unknown" : rates.up ? "up" : h("strong.critical", {}, "down");
  return h(
    "div.card",
    {},
    h("h3", {}, placeLink({ device: device.name }), `:${port}`),
    facts([
      ["State", state],
      ["Reading", freshness(device)],
      ["Rack", device.rack],
      ...figures,
      ...settings,
    ]),
  );
}
