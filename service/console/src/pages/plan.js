// One plan: its diff, its progress, what was measured, and what can be done with it.

import { get, post, queryString, request } from "../api.js";
import { AUDIT, planStatus } from "../columns.js";
import { ask, checkbox, choice, field, LENGTHS, nanoseconds } from "../dialog.js";
import { h } from "../dom.js";
import { fetchList, table } from "../list.js";
import {
  action,
  actions,
  bullets,
  exactly,
  facts,
  faint,
  heading,
  notice,
  section,
  tag,
  when,
} from "../parts.js";
import { state } from "../state.js";
import { count } from "../words.js";
import { freezeButton, remarksOn } from "./changes.js";

/** @import {List} from "../list.js" */
/** @import {Child, DiffRow, Measurement, Page, PlanView} from "../types.js" */

const BUSY = ["applying", "on-trial", "rolling-back"];
const ABANDONED = ["interrupted", "stuck"];
/** @type {Record<string, string>} */
const STEP_TONES = { "in-doubt": "warning", conflict: "warning", applied: "good" };

/** @type {List<DiffRow>} */
const DIFF = {
  name: "devices",
  key: (row) => `${row.devices} ${row.parts}`,
  empty: "It changes nothing.",
  columns: [
    {
      label: "Devices",
      sort: "devices",
      style: "names",
      cell: (row) => h("strong", {}, row.devices),
    },
    { label: "On", sort: "parts", style: "names", cell: (row) => row.parts },
    {
      label: "Changes",
      cell: (row) =>
        row.lines.map((line) =>
          h(
            "div.change",
            {},
            h("code", {}, line.setting),
            h(
              "span",
              {},
              faint(line.old),
              " → ",
              h("strong", {}, line.new),
              " ",
              line.state !== "untouched" && tag(line.state, STEP_TONES[line.state]),
              line.note && h("div.faint.names", {}, line.note),
            ),
          ),
        ),
    },
  ],
};

/** @type {Page} */
export async function plan(address) {
  const id = address.get("plan") ?? "";
  const route = `plans/${encodeURIComponent(id)}`;
  const [it, diff, trail] = await Promise.all([
    /** @type {Promise<PlanView>} */ (get(`${route}/summary`)),
    fetchList(`${route}/diff`, {}, DIFF),
    fetchList("lists/audit", { id }, { ...AUDIT, columns: AUDIT.columns.toSpliced(3, 1) }),
  ]);
  const { origin } = it;
  const predicted = Object.entries(origin?.edited ? {} : (origin?.predicted ?? {})).filter(
    ([, change]) => change,
  );
  return {
    title: `Plan ${id}`,
    body: () => [
      heading(`Plan ${id}`, `${size(it)} `, planStatus(it.status)),
      notice("critical", [
        ABANDONED.includes(it.status) &&
          "it is neither wholly applied nor wholly undone: roll it back, or apply it to finish",
      ]),
      notice("warning", risks(it)),
      buttons(it, route),
      it.progress.length > 0 &&
        h(
          "div",
          { role: "log", "data-key": "progress" },
          notice(it.has_failed ? "critical" : "", it.progress),
        ),
      facts([
        ["Status", [`${it.status.replace("-", " ")}, `, when(it.time)]],
        [
          "In force",
          [
            h("progress", {
              max: it.changes,
              value: it.states.applied ?? 0,
              "aria-label": "In force",
            }),
            ` ${it.states.applied ?? 0} of ${it.changes}, in ${count(it.waves, "wave")}`,
          ],
        ],
        ["Made by", it.author],
        ["Why", !origin && it.reasons.join("; ")],
        [
          "Predicted",
          predicted.length > 0 &&
            `In simulation: ${predicted.map(([name, change]) => `${name.replace("_", " ")} ${change}`).join(", ")}.`,
        ],
      ]),
      it.measurements.length > 0 &&
        section("What was measured", it.measurements.toReversed().flatMap(measurement)),
      section("Changes by device", diff.draw()),
      origin && section("What it rests on", bullets([...origin.inputs, ...origin.assumptions])),
      section("Who did what", trail.draw()),
    ],
  };
}

/** @param {PlanView} it */
const size = (it) => `${count(it.changes, "change")} to ${count(it.devices, "device")}`;

/**
 * @param {PlanView} it
 * @returns {Child[]}
 */
const risks = ({ id, status, origin, objection }) => [
  objection && `it would be refused: ${objection}`,
  origin?.edited &&
    "the values were edited after the search, so its prediction and stress runs are not for this plan",
  ...(origin?.broken_limits ?? []).map((line) => `in simulation, ${line}`),
  ...(status === "planned" ? remarksOn(id) : []),
];

/** @type {(it: PlanView, route: string) => Child} */
function buttons(it, route) {
  if (!state.overview?.may_write)
    return notice("", ["this server only reads, so it applies nothing"]);
  const isIdle = !BUSY.includes(it.status) && it.status !== "applied";
  const force = () => checkbox("Go on in spite of critical findings", "force");
  /** @type {(order: string, confirm: string, text: string, option: Child) => () => void} */
  const write = (order, confirm, text, option) => () =>
    ask({
      title: `${confirm}: ${size(it)}`,
      text: [h("p", {}, text), order !== "rollback" && notice("warning", risks(it))],
      fields: [
        field("Measure for at least so many seconds", "seconds", {
          type: "number",
          min: 1,
          max: 3600,
          placeholder: "the default",
        }),
        option,
      ],
      confirm,
      writes: true,
      // The server carries on by itself, and each refresh shows how far it is.
      act: ({ seconds, ...flags }) =>
        request(
          `api/v1/${route}/${order}${queryString({ ...flags, watch_ns: nanoseconds(seconds), progress: true })}`,
          {},
        ),
    });
  const approve = () =>
    ask({
      title: `Approve: ${size(it)}`,
      text: [
        h("p", {}, "It may then be applied once, within this time."),
        notice("warning", risks(it)),
      ],
      fields: [choice("For", "seconds", LENGTHS)],
      confirm: "Approve",
      act: ({ seconds }) => post(`${route}/approve`, { for_ns: nanoseconds(seconds) }),
    });
  return actions(
    isIdle && it.needs_approval && action("Approve", approve),
    isIdle &&
      action(
        "Apply",
        write(
          "apply",
          "Apply",
          "Weir writes a wave at a time, and undoes the plan if the fabric gets worse.",
          force(),
        ),
        "primary",
      ),
    isIdle &&
      it.can_be_tried &&
      action(
        "Apply as a trial",
        write(
          "trial",
          "Start the trial",
          "Weir tries it on a few devices first, and compares them with others that it leaves alone.",
          force(),
        ),
      ),
    (it.status === "applied" || ABANDONED.includes(it.status)) &&
      action(
        "Roll back",
        write(
          "rollback",
          "Roll back",
          "Weir restores the values that this plan replaced.",
          checkbox("Leave alone what somebody else has changed since", "skip_conflicts"),
        ),
      ),
    freezeButton(),
  );
}

/** @param {Measurement} it */
const measurement = (it) => [
  h(
    "p",
    {},
    `Around the ${it.operation} of `,
    exactly(it.time),
    `, on ${it.devices_measured} of ${count(it.devices_expected, "device")}, with 95% intervals.`,
    it.undone_because && h("strong.warning", {}, ` It was then undone: ${it.undone_because}.`),
  ),
  table(
    ["Figure", "Before", "After", "Change", "Predicted"].map((label, place) => ({
      label,
      style: place ? "number" : "",
      cell: (row) => row[place],
    })),
    it.rows,
    (row) => row[0],
  ),
  it.remark && h("p", {}, it.remark),
];
