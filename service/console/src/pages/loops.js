// What each loop is doing, and why.

import { get } from "../api.js";
import { h } from "../dom.js";
import { localList } from "../list.js";
import { bullets, facts, heading, planLink, section, when } from "../parts.js";
import { sentence } from "../words.js";

/** @import {Column} from "../list.js" */
/** @import {LoopEvent, LoopStatus, Page} from "../types.js" */

const LOOPS = [
  ["tuning", "Tuning", "Searches for better DCQCN and ECN settings."],
  ["balancing", "Balancing", "Spreads flows over paths."],
  ["brake", "Brake", "Caps senders that stall a long link."],
  ["repairs", "Repair", "Takes faulty nodes and links out of service."],
];
/** @type {Record<string, string>} */
const MODES = {
  off: "Off.",
  advise: "Advise: it makes plans, and applies none.",
  auto: "Auto: it applies its own plans.",
};

/** @type {Column<LoopEvent>[]} */
const EVENTS = [
  { label: "Time", sort: "time", style: "short", cell: (event) => when(event.time) },
  {
    label: "Outcome",
    sort: "outcome",
    style: "short",
    cell: (event) => event.outcome.replace("-", " "),
  },
  { label: "Plan", sort: "plan", cell: (event) => planLink(event.plan) },
  { label: "Why", cell: (event) => event.detail },
];

/** @type {Page} */
export async function loops() {
  /** @type {LoopStatus[]} */
  const statuses = await Promise.all(LOOPS.map(([route]) => get(route)));
  /** @type {(status: LoopStatus, place: number) => Element} */
  const one = ({ mode, state, detail, plan, left_alone, events }, place) => {
    const [route, title, purpose] = LOOPS[place];
    const list = {
      name: `${route} events`,
      columns: EVENTS,
      empty: "",
      key: (/** @type {LoopEvent} */ it) => `${it.time} ${it.detail}`,
    };
    return section(
      title,
      h("p.faint", {}, purpose),
      facts([
        ["Mode", MODES[mode]],
        [
          "Doing",
          state !== "off" && sentence(state.replace("awaiting-leave", "awaiting approval")),
        ],
        ["Why", detail],
        ["Plan", planLink(plan)],
        ["Left alone", bullets(left_alone)],
      ]),
      events.length > 0 && localList(events.toReversed(), list),
    );
  };
  return { title: "Loops", body: () => [heading("", "Loops"), statuses.map(one)] };
}
