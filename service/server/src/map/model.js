// What the server sends, and how each figure is coloured and worded.

/** @typedef {{name: string, site: string | null, tier: number, error: string | null}} Device */
/** @typedef {[number, string]} End */
/** @typedef {number | null} Figure */
/** @typedef {{ends: [End, End], down: boolean, load: Figure, paused: Figure, pause_frames: Figure, marks: Figure, errors: Figure}} Link */
/** @typedef {{severity: "info" | "warning" | "critical", title: string, summary: string, action: string, status: string, quiet: boolean, device: number | null, link: number | null}} Alarm */
/** @typedef {{label: string, hosts: number[], is_hit: boolean}} Job */
/** @typedef {{time: string, checked: number, expected: number, devices: Device[], links: Link[], alarms: Alarm[], jobs: Job[]}} Fabric */
/** @typedef {{label: string, of: (link: Link) => Figure, steps: number[], show: (value: number) => string}} View */

/** From quiet to worst. They get lighter as well as warmer, so they can be told apart without colour. */
export const COLOURS = ["#3a5f85", "#3f8fd4", "#b07be0", "#ff9145", "#ffe45c"];
export const UNKNOWN = "#4a4a4a";
export const DOWN = "#ff5c7a";

const ALARM_COLOURS = { critical: "#ff3b30", warning: "#ffb020", info: "#93a0b1" };

/** @param {Alarm} alarm */
export const alarmColour = ({ severity, quiet }) => ALARM_COLOURS[quiet ? "info" : severity];

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} share */
export const percent = (share) => `${Number((100 * share).toPrecision(3))}%`;

/** @param {number} value */
export const compact = (value) => COMPACT.format(value);

/** @param {number} rate */
export const perSecond = (rate) => `${compact(rate)}/s`;

/** @type {View[]} */
export const VIEWS = [
  { label: "Load", of: (link) => link.load, steps: [0.25, 0.5, 0.75, 0.9], show: percent },
  {
    label: "Pause frames",
    of: (link) => link.pause_frames,
    steps: [1, 100, 1e3, 1e4],
    show: perSecond,
  },
  { label: "Time paused", of: (link) => link.paused, steps: [1e-3, 0.01, 0.1, 0.5], show: percent },
  { label: "ECN marks", of: (link) => link.marks, steps: [1, 1e3, 1e5, 1e6], show: perSecond },
  {
    label: "Errors and drops",
    of: (link) => link.errors,
    steps: [0.01, 1, 100, 1e4],
    show: perSecond,
  },
];

/**
 * -1 for unknown, then a place in COLOURS, and one more than those for a link that is down.
 * @param {Link} link
 * @param {View} view
 */
export function level(link, view) {
  const value = view.of(link);
  if (link.down) return COLOURS.length;
  return value === null ? -1 : view.steps.filter((step) => value >= step).length;
}

/** @param {number} place A result of `level`. */
export const colour = (place) => (place < 0 ? UNKNOWN : (COLOURS[place] ?? DOWN));

/**
 * @param {Link} link
 * @param {View} view
 */
export function reading(link, view) {
  const value = view.of(link);
  return link.down ? "down" : value === null ? "unknown" : view.show(value);
}

/** @type {(fabric: Fabric, end: End) => string} */
export const portName = ({ devices }, [device, port]) => `${devices[device].name}:${port}`;

/**
 * Throws the server's own words, with its status as the cause.
 * @param {string} route
 * @returns {Promise<unknown>}
 */
export async function fetchJson(route) {
  const token = sessionStorage.getItem("token");
  const headers = token ? { authorization: `Bearer ${token}` } : undefined;
  const response = await fetch(`api/v1/${route}`, { headers, signal: AbortSignal.timeout(30_000) });
  if (response.ok) return response.json();
  // A proxy's refusal is not JSON.
  const { error } = await response
    .json()
    .catch(() => ({ error: `HTTP status ${response.status}` }));
  throw new Error(error, { cause: response.status });
}
