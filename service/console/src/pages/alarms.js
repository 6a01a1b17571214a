// The lists of alarms and silences.

import { post } from "../api.js";
import { ALARMS } from "../columns.js";
import { ask, choice, field, LENGTHS, nanoseconds } from "../dialog.js";
import { fetchList } from "../list.js";
import { action, actions, exactly, heading, section, tabs, when } from "../parts.js";

/** @import {List} from "../list.js" */
/** @import {AlarmRow, Child, Page, SilenceRow} from "../types.js" */

/** @type {List<AlarmRow>} */
const RESOLVED = {
  ...ALARMS,
  empty: "No alarm has been resolved lately.",
  columns: ALARMS.columns.with(2, {
    label: "Resolved",
    sort: "resolved",
    style: "short",
    cell: (row) => row.resolved && when(row.resolved),
  }),
};

/** @type {List<SilenceRow>} */
const SILENCES = {
  name: "silences",
  key: (row) => `${row.id}`,
  empty: "Nothing is silenced.",
  columns: [
    { label: "Covers", sort: "covers", style: "names", cell: (row) => row.covers },
    { label: "From", sort: "from", style: "short", cell: (row) => exactly(row.from) },
    { label: "Ends", sort: "until", style: "short", cell: (row) => when(row.until) },
    { label: "By", sort: "by", style: "short", cell: (row) => row.by },
    { label: "Reason", cell: (row) => row.reason },
    { label: "Action", cell: (row) => action("End", () => endSilence(row)) },
  ],
};

/** @type {Page} */
export async function alarms(address) {
  const resolved = address.get("state") === "resolved";
  const [list, silences] = await Promise.all([
    fetchList("lists/alarms", { resolved }, resolved ? RESOLVED : ALARMS),
    fetchList("lists/silences", {}, SILENCES),
  ]);
  const devices = () => [field("Devices, such as gpu[001-008]", "devices", { required: true })];
  return {
    title: "Alarms",
    body: () => [
      heading("", "Alarms"),
      tabs(
        "Which alarms",
        "state",
        [
          ["", "Open"],
          ["resolved", "Resolved"],
        ],
        resolved ? "resolved" : "",
      ),
      list.draw(),
      section(
        "Silences",
        silences.draw(),
        actions(action("Silence devices", () => silence("Silence devices", devices(), {}))),
      ),
    ],
  };
}

/**
 * @param {string} title
 * @param {Child[]} fields
 * @param {{alarms?: string[]}} subject
 */
export const silence = (title, fields, subject) =>
  ask({
    title,
    text: "Nobody is paged for this until the silence ends.",
    fields: [...fields, choice("For", "seconds", LENGTHS), field("Reason", "reason")],
    confirm: "Silence",
    act: ({ seconds, reason, devices }) =>
      post("silences", {
        ...subject,
        devices,
        for_ns: nanoseconds(seconds),
        reason: reason || null,
      }),
  });

/** @param {SilenceRow} silence */
const endSilence = ({ id, covers }) =>
  ask({
    title: "End this silence",
    text: `Alarms of ${covers} will page again.`,
    confirm: "End the silence",
    act: () => post(`silences/${id}/end`),
  });
