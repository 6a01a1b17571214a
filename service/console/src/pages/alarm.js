// One alarm: what to do, the evidence, and what has become of it.

import { get, post } from "../api.js";
import { ALARMS, alarmPlace } from "../columns.js";
import { ask, field } from "../dialog.js";
import { h } from "../dom.js";
import { fetchList } from "../list.js";
import {
  action,
  actions,
  alarmLink,
  bullets,
  exactly,
  facts,
  faint,
  heading,
  link,
  notice,
  placeLink,
  section,
  tag,
  when,
} from "../parts.js";
import { count, sentence } from "../words.js";
import { silence } from "./alarms.js";

/** @import {AlarmView, Branch, Child, Page} from "../types.js" */

/** @type {Page} */
export async function alarm(address) {
  const id = address.get("alarm") ?? "";
  /** @type {AlarmView} */
  const it = await get(`alarms/${encodeURIComponent(id)}`);
  const symptoms = await fetchList(
    "lists/alarms",
    { cause: id, resolved: Boolean(it.resolved) },
    ALARMS,
  );
  const title = `${it.check} at ${alarmPlace(it)}`;
  const related = () =>
    symptoms.total > 0 &&
    section(
      it.is_group ? "The places to mend" : "Symptoms, which should end with it",
      symptoms.draw(),
    );
  return {
    title,
    body: () => [
      heading(
        `Alarm ${id}`,
        title,
        " ",
        it.resolved ? tag("resolved", "good") : tag(it.severity, it.severity),
      ),
      h("p.lead", {}, it.summary),
      notice("good", [
        it.resolved && ["It was resolved ", when(it.resolved), ". This is how it was last seen."],
      ]),
      notice("warning", [
        it.alarm.stale &&
          !it.resolved &&
          "whether it is still there is not known, since a device that showed it is not being read",
        it.cause && ["It is only a symptom of ", alarmLink(it.cause), "."],
      ]),
      !it.resolved &&
        actions(
          !it.alarm.acknowledged && action("Acknowledge", () => acknowledge(id, title), "primary"),
          action("Silence", () => silence(`Silence ${title}`, [], { alarms: [id] })),
        ),
      details(it),
      it.is_group && related(),
      it.alarm.evidence.length > 0 && section("Evidence", bullets(it.alarm.evidence)),
      pauses(it),
      it.affected.length > 0 &&
        section(
          `It affects ${count(it.alarm.affected_ports, "port")}`,
          h("p", {}, h("code", {}, it.affected.join(" "))),
        ),
      !it.is_group && related(),
      section("Timeline", timeline(it)),
    ],
  };
}

/** @param {AlarmView} it */
function details(it) {
  const { action: advice, commands, cable, far_rack, expected_at, key } = it.alarm;
  const where = [
    it.rack && `rack ${it.rack}`,
    cable && `cable ${cable}`,
    far_rack && far_rack !== it.rack && `other end in rack ${far_rack}`,
  ];
  /** @type {(lines: string[] | undefined) => Child} */
  const typed = (lines) =>
    commands && lines && [`On ${commands.device}:`, h("pre", {}, lines.join("\n"))];
  return facts([
    ["What to do", h("strong", {}, advice)],
    [
      "Cause",
      alarmPlace(it) === it.place && [
        placeLink(it),
        it.far_end && ", cabled to ",
        it.far_end && placeLink(it.far_end),
      ],
    ],
    ["Where", where.filter(Boolean).join(", ")],
    ["Isolate", typed(commands?.isolate)],
    ["Undo", typed(commands?.undo)],
    ["Expected", expected_at && exactly(expected_at)],
    [
      "Jobs hit",
      it.jobs.flatMap(([job, label], place) => [place > 0 && ", ", link({ job }, label)]),
    ],
    ["Status", sentence(it.status)],
    ["Key", h("code", {}, key)],
  ]);
}

/** @param {AlarmView} it */
function pauses(it) {
  /** @type {(branches: Branch[]) => Child} */
  const below = (branches) =>
    branches.length > 0 &&
    h(
      "ul",
      {},
      branches.map(({ devices, ports, only, figures, branches }) =>
        h(
          "li",
          {},
          h(
            "p",
            {},
            h("code", {}, only ? placeLink(only) : `${devices}:${ports}`),
            " ",
            faint(figures),
          ),
          below(branches),
        ),
      ),
    );
  return (
    it.tree &&
    section(
      "How the pauses spread",
      h(
        "ul.tree",
        {},
        h(
          "li",
          {},
          h("p", {}, h("code", {}, placeLink(it)), " ", faint("the cause")),
          below(it.tree.branches),
        ),
      ),
      h(
        "p.faint",
        {},
        "Each line waits on the one that it hangs from. Where a device counts only pause frames, the time paused is the most that it can be.",
        it.tree.left_out > 0 && ` ${it.tree.left_out} more ports lie beyond what is shown.`,
      ),
    )
  );
}

/** @param {AlarmView} it */
function timeline({ since, timeline }) {
  const events = [{ time: since, kind: "the fault began", detail: "" }, ...timeline];
  events.sort((a, b) => Date.parse(a.time) - Date.parse(b.time));
  return h(
    "ol.timeline",
    {},
    events.map(({ time, kind, detail }) =>
      h("li", {}, faint(exactly(time)), h("span", {}, h("strong", {}, kind), ` ${detail}`)),
    ),
  );
}

/** @type {(id: string, title: string) => void} */
const acknowledge = (id, title) =>
  ask({
    title: `Acknowledge ${title}`,
    text: "The receivers are told that you have it. It pages again if it gets worse.",
    fields: [field("Note", "note")],
    confirm: "Acknowledge",
    act: ({ note }) => post("alarms/acknowledge", { alarms: [id], note: note || null }),
  });
