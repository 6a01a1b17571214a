// The lists that appear on more than one page.

import { queryString } from "./api.js";
import { h } from "./dom.js";
import { levelOf, SCALES, toneOf } from "./figures.js";
import {
  alarmLink,
  exactly,
  faint,
  lastRead,
  link,
  placeLink,
  planLink,
  tag,
  when,
} from "./parts.js";
import { bits, clock, orUnknown } from "./words.js";

/** @import {Column, List} from "./list.js" */
/** @import {AlarmRow, AuditEntry, JobRow, LinkRow, PlanRow, UncheckedRow} from "./types.js" */

/** @param {AlarmRow} alarm */
export const alarmPlace = (alarm) =>
  alarm.is_group && alarm.device === "fabric" ? "several devices" : alarm.place;

/** @type {List<AlarmRow>} */
export const ALARMS = {
  name: "alarms",
  key: (row) => row.id,
  empty: "No alarm is open.",
  columns: [
    {
      label: "Alarm",
      sort: "check",
      cell: (row) => link({ alarm: row.id }, `${row.check} at ${alarmPlace(row)}`),
    },
    {
      label: "Severity",
      sort: "severity",
      style: "short",
      cell: (row) =>
        tag(row.severity, ["muted", "resolved"].includes(row.state) ? "faint" : row.severity),
    },
    { label: "State", sort: "state", style: "short", cell: (row) => row.state },
    { label: "Began", sort: "since", style: "short", cell: (row) => when(row.since) },
    { label: "Rack", sort: "rack", style: "short", cell: (row) => row.rack },
    { label: "Found", cell: (row) => row.summary },
  ],
};

/** @param {LinkRow} row */
export const linkState = ({ state, unread, alarm }) => [
  alarm
    ? alarmLink(alarm)
    : state === "up"
      ? state
      : tag(state, state === "down" ? "critical" : "faint"),
  unread && h("div.warning", {}, `${unread.device} ${lastRead(unread.age_ns)}`),
];

/** @type {Column<LinkRow>[]} */
const FIGURES = SCALES.map((scale) => ({
  label: scale.label,
  sort: scale.name,
  style: "number",
  cell: (row) =>
    h(
      `span.${toneOf(levelOf(row[scale.name], scale), scale)}`,
      {},
      orUnknown(row[scale.name], scale.show),
    ),
}));

/** @type {List<LinkRow>} */
export const LINKS = {
  name: "links",
  key: ({ a }) => queryString(a),
  empty: "No links are known. Give the server a topology, or switch LLDP on.",
  columns: [
    { label: "Port", sort: "a", cell: ({ a }) => placeLink(a) },
    { label: "Cabled to", sort: "b", cell: ({ b }) => (b ? placeLink(b) : faint("not known")) },
    { label: "State", sort: "state", style: "short", cell: linkState },
    {
      label: "Speed",
      sort: "speed_bps",
      style: "number",
      cell: (row) => orUnknown(row.speed_bps, bits),
    },
    ...FIGURES,
  ],
};

/** @type {List<JobRow>} */
export const JOBS = {
  name: "jobs",
  key: (row) => `${row.id} ${row.start}`,
  empty: "No job is known. Weir learns of jobs from the section `jobs` of weir.yaml.",
  columns: [
    { label: "Job", sort: "id", cell: (row) => link({ job: row.id }, `${row.id} ${row.name}`) },
    { label: "State", sort: "state", style: "short", cell: (row) => row.state },
    { label: "Hit by", sort: "alarm", style: "short", cell: (row) => alarmLink(row.alarm) },
    { label: "User", sort: "user", style: "short", cell: (row) => row.user },
    { label: "Began", sort: "start", style: "short", cell: (row) => when(row.start) },
    { label: "Ended", sort: "end", style: "short", cell: (row) => row.end && when(row.end) },
    { label: "Size", sort: "host_count", style: "number", cell: (row) => `${row.host_count}` },
    { label: "Hosts", style: "names", cell: (row) => row.hosts },
  ],
};

/** @type {Record<string, string>} */
const PLAN_TONES = {
  interrupted: "critical",
  stuck: "critical",
  undone: "warning",
  applied: "good",
};

/** @param {string} status */
export const planStatus = (status) => tag(status.replace("-", " "), PLAN_TONES[status]);

/** @type {List<PlanRow>} */
export const PLANS = {
  name: "plans",
  key: (row) => row.id,
  empty: "There are no plans yet.",
  columns: [
    { label: "Plan", sort: "id", cell: (row) => planLink(row.id) },
    { label: "Status", sort: "status", style: "short", cell: (row) => planStatus(row.status) },
    { label: "Since", sort: "time", style: "short", cell: (row) => when(row.time) },
    { label: "Made by", sort: "author", style: "short", cell: (row) => row.author },
    { label: "Devices", sort: "devices", style: "number", cell: (row) => `${row.devices}` },
    { label: "Changes", cell: (row) => row.what },
  ],
};

/** @type {List<AuditEntry>} */
export const AUDIT = {
  name: "entries",
  key: (row) => `${row.time} ${row.action}`,
  empty: "Nothing has been done yet.",
  columns: [
    { label: "Time", sort: "time", style: "short", cell: (row) => exactly(row.time) },
    { label: "By", sort: "actor", style: "short", cell: (row) => row.actor },
    { label: "Action", sort: "action", style: "short", cell: (row) => row.action },
    { label: "Plan", sort: "plan", cell: (row) => planLink(row.plan) },
    {
      label: "Detail",
      style: "names",
      cell: ({ reason, window }) => (window ? `until ${clock(window.until)}` : reason),
    },
  ],
};

/** @type {List<UncheckedRow>} */
export const UNCHECKED = {
  name: "checks",
  key: (row) => `${row.checks} ${row.why}`,
  empty: "Every check is made on every device that is read.",
  columns: [
    { label: "Checks", sort: "checks", cell: (row) => row.checks },
    { label: "Why not", sort: "why", cell: (row) => row.why },
    { label: "Devices", sort: "devices", style: "names", cell: (row) => row.devices },
  ],
};
