// The panel beside the map. Names come from devices, so they are only ever set as text.

import {
  alarmColour,
  colour,
  compact,
  fetchJson,
  level,
  percent,
  perSecond,
  portName,
  reading,
} from "./model.js";

/** @import {Alarm, Fabric, Figure, Link, View} from "./model.js" */
/** @import {Pick} from "./canvas.js" */
/** @typedef {{time: string, rates: Record<string, Figure> | null}} Point */

const LISTED = 100;
/** Of alarms, silent devices and links that are down, so that they leave room for the rest. */
const FAULTS_LISTED = 8;

/** @param {number} rate */
const bits = (rate) => `${compact(rate / 1e9)} Gb/s`;

/** @type {[string, string, (value: number) => string][]} */
const CHARTS = [
  ["Sent", "tx_bps", bits],
  ["Received", "rx_bps", bits],
  ["Time paused", "paused", percent],
  ["Pause frames received", "rx_pause_frames", perSecond],
  ["Pause frames sent", "tx_pause_frames", perSecond],
  ["ECN marks", "marks", perSecond],
  ["Drops", "drops", perSecond],
  ["Errors", "errors", perSecond],
];

/**
 * @param {string} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

/** @param {string} background */
export function swatch(background) {
  const made = element("span", "swatch");
  made.style.background = background;
  return made;
}

/**
 * @param {Fabric} fabric
 * @param {View} view
 * @param {Pick | undefined} pick
 * @param {(pick: Pick | undefined) => void} choose
 * @returns {Promise<Node[]>}
 */
export async function describe(fabric, view, pick, choose) {
  /** @type {(className: string, next: Pick | undefined, ...children: (Node | string)[]) => HTMLElement} */
  const button = (className, next, ...children) =>
    Object.assign(element("button", className, ...children), { onclick: () => choose(next) });
  /** @type {(link: Link, near: number) => string[]} */
  const names = (link, near) =>
    link.ends
      .toSorted((a, b) => Number(b[0] === near) - Number(a[0] === near))
      .map((end) => portName(fabric, end));
  /** @param {Alarm} alarm */
  const card = (alarm) => {
    const { severity, title, summary, action, status, device, link } = alarm;
    const cause =
      device === null
        ? undefined
        : { device, link: link === null ? undefined : fabric.links[link] };
    const made = button(
      "alarm",
      cause,
      element("strong", "", `${severity}: ${title}`),
      element("span", "", summary),
      ...(pick || !cause ? [element("span", "", action)] : []),
      element("span", "faint", status),
    );
    made.style.borderLeftColor = alarmColour(alarm);
    return made;
  };

  if (pick?.link) {
    const [[near, port], [far]] = pick.link.ends.toSorted(
      (a, b) => Number(b[0] === pick.device) - Number(a[0] === pick.device),
    );
    const [here, there] = names(pick.link, near);
    const ends = [here, there].join();
    const alarms = fabric.alarms.filter(
      ({ link }) => link !== null && names(fabric.links[link], near).join() === ends,
    );
    return [
      button("", { device: near }, `‹ ${fabric.devices[near].name}`),
      element("h2", "", here),
      button("row", { device: far, link: pick.link }, `cabled to ${there} ›`),
      ...alarms.map(card),
      ...(await history(fabric.devices[near].name, port)),
    ];
  }
  /** @param {number} device */
  const isChosen = (device) => device === pick?.device || pick?.job?.hosts.has(device);
  const links = fabric.links.filter(
    (link) => !pick || link.ends.some(([device]) => isChosen(device)),
  );
  /** @param {Link} link */
  const row = (link) => {
    const [device] = link.ends.find(([end]) => isChosen(end)) ?? link.ends[0];
    const [here, there] = names(link, device);
    const name = element("span", "name", here, element("span", "faint", ` – ${there}`));
    const value = element("span", "value", reading(link, view));
    return button("row", { device, link }, swatch(colour(level(link, view))), name, value);
  };
  const down = links.filter((link) => link.down);
  const up = links
    .filter((link) => !link.down)
    .sort((a, b) => (view.of(b) ?? -1) - (view.of(a) ?? -1));
  if (pick) {
    const { name, error } = pick.job
      ? { name: `Job ${pick.job.label}`, error: null }
      : fabric.devices[pick.device];
    const heading = [
      button("", undefined, "‹ Whole fabric"),
      element("h2", "", name),
      element("p", "alert", error ?? ""),
    ];
    const alarms = fabric.alarms.filter(({ device }) => device !== null && isChosen(device));
    const rows = [...down, ...up].slice(0, pick.job ? LISTED : undefined).map(row);
    return [...heading, ...alarms.slice(0, FAULTS_LISTED).map(card), ...rows];
  }
  const alarms = faults("Open alarms", fabric.alarms, card);
  if (!links.length)
    return [
      ...alarms,
      element("p", "faint", "No links are known. Give the server a topology, or switch LLDP on."),
    ];
  const jobs = fabric.jobs
    .filter(({ hosts }) => hosts.length)
    .sort((a, b) => Number(b.is_hit) - Number(a.is_hit) || b.hosts.length - a.hosts.length);
  const silent = [...fabric.devices.entries()].filter(([, device]) => device.error);
  return [
    ...alarms,
    ...faults("Devices not read", silent, ([device, { name }]) =>
      button("row alert", { device }, name),
    ),
    ...faults("Links down", down, row),
    ...faults("Jobs", jobs, ({ label, hosts, is_hit }) =>
      button(
        is_hit ? "row alert" : "row",
        { device: hosts[0], job: { label, hosts: new Set(hosts) } },
        element("span", "name", label),
        element("span", "value", `${is_hit ? "hit, " : ""}hosts: ${hosts.length}`),
      ),
    ),
    element(
      "h2",
      "",
      `Worst links by ${view.label.replace(/^[A-Z](?=[a-z])/, (c) => c.toLowerCase())}`,
    ),
    ...up.slice(0, LISTED).map(row),
  ];
}

/**
 * @template T
 * @param {string} title
 * @param {T[]} all
 * @param {(item: T) => Node} row
 */
function faults(title, all, row) {
  if (!all.length) return [];
  const more =
    all.length > FAULTS_LISTED
      ? [element("p", "faint", `and ${all.length - FAULTS_LISTED} more`)]
      : [];
  return [
    element("h2", "", `${title}: ${all.length}`),
    ...all.slice(0, FAULTS_LISTED).map(row),
    ...more,
  ];
}

/**
 * @param {string} device
 * @param {string} port
 * @returns {Promise<Node[]>}
 */
async function history(device, port) {
  try {
    const { points } = /** @type {{points: Point[]}} */ (
      await fetchJson(`series?${new URLSearchParams({ device, port })}`)
    );
    const charts = CHARTS.flatMap(([title, key, show]) => chart(points, title, key, show));
    if (!charts.length)
      return [element("p", "faint", "There are no rates for this port in the last hour.")];
    const [from, to] = [points[0], points[points.length - 1]].map((point) =>
      new Date(point.time).toLocaleTimeString(),
    );
    return [element("p", "faint", `From ${from} to ${to}`), ...charts];
  } catch (error) {
    return [element("p", "alert", `${error}`)];
  }
}

/**
 * From zero to its peak, with a gap wherever the value is unknown.
 * @param {Point[]} points
 * @param {string} title
 * @param {string} key
 * @param {(value: number) => string} show
 */
function chart(points, title, key, show) {
  const values = points.map((point) => point.rates?.[key] ?? null);
  const known = values.filter((value) => value !== null);
  if (!known.length) return [];
  const peak = known.reduce((a, b) => Math.max(a, b));
  if (peak === 0) return [element("h3", "", `${title}: none`)];
  const times = points.map((point) => Date.parse(point.time));
  const span = times[times.length - 1] - times[0] || 1;
  const steps = values.map((value, place) => {
    const verb = values[place - 1] == null ? "M" : "L";
    return value === null ? "" : `${verb}${(times[place] - times[0]) / span} ${1 - value / peak}h0`;
  });
  const [svg, path] = ["svg", "path"].map((tag) =>
    document.createElementNS("http://www.w3.org/2000/svg", tag),
  );
  svg.setAttribute("viewBox", "0 0 1 1");
  svg.setAttribute("preserveAspectRatio", "none");
  path.setAttribute("d", steps.join(""));
  svg.append(path);
  const latest = values[values.length - 1];
  return [
    element(
      "h3",
      "",
      `${title}: ${latest === null ? "unknown" : show(latest)}, peak ${show(peak)}`,
    ),
    svg,
  ];
}
