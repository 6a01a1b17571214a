// What each dashboard shows. The first row says whether anything is wrong, and the rest says where.

import { alarms } from "./alarms.js";
import { jobs } from "./jobs.js";
import { chart, dashboard, oneOf, ranking, someOf, stat } from "./panels.js";
import { portFigures, siteRate, withKind } from "./queries.js";

/** @import {Extras} from "./panels.js" */

const WORST = 10;
/** A chart of the whole fabric costs Prometheus its ports times its points. */
const FABRIC_POINTS = 60;
const SHARE = "percentunit";
/** @type {Extras} */
const NONE_IS_GOOD = {
  steps: [
    [null, "green"],
    [1, "red"],
  ],
};
/** @type {Extras} */
const PAUSED = {
  steps: [
    [null, "green"],
    [0.01, "orange"],
    [0.1, "red"],
  ],
  description: "The share of time for which the neighbour stopped a port's worst priority.",
};
const PAUSING = {
  description: "A port that sends pauses is nearer the cause than one that gets them.",
};
const IN_RANGE = { ...NONE_IS_GOOD, description: "Over the dashboard's time range." };
const WENT_DOWN = { ...NONE_IS_GOOD, description: "Down now, and up earlier in the time range." };
const LOAD = { description: "What a port sends, as a share of its speed." };
const SITE = someOf("site", "weir_device_info", ".*");
const DEVICE = 'device="$device"';

/** @type {(title: string, unit: string, query: string, extras?: Extras) => ReturnType<typeof ranking>} */
const worst = (title, unit, query, extras) =>
  ranking(title, unit, withKind(`topk(${WORST}, ${query})`), extras);

/** @typedef {ReturnType<typeof portFigures>} Figures */

/**
 * A line for each port, for each of these queries.
 * @type {(legend: string, queries: Record<string, string>) => Record<string, string>}
 */
const lines = (legend, queries) =>
  Object.fromEntries(Object.entries(queries).map(([what, query]) => [`${legend} ${what}`, query]));

/**
 * @param {Figures} port
 * @param {string} legend
 */
const pauseCharts = (port, legend) => [
  chart("Time paused", SHARE, { [legend]: port.paused }, PAUSED),
  chart("Pause frames received", "pps", { [legend]: port.pausesReceived }),
  chart("Pause frames sent", "pps", { [legend]: port.pausesSent }, PAUSING),
];

/**
 * @param {Figures} port
 * @param {string} legend
 */
const queueCharts = (port, legend) => [
  chart("ECN marks", "pps", { [legend]: port.marks }),
  chart("Queue depth", "bytes", { [legend]: port.now("priority_queue_bytes") }),
  chart("Queue watermark", "bytes", { [legend]: port.now("priority_peak_queue_bytes") }),
];

/**
 * @param {Figures} port
 * @param {string} legend
 */
const faultCharts = (port, legend) => [
  chart(
    "Drops",
    "pps",
    lines(legend, {
      ingress: port.rate("port_rx_drops_total"),
      egress: port.rate("port_drops_total"),
    }),
  ),
  chart(
    "Errors",
    "cps",
    lines(legend, {
      any: port.rate("port_rx_errors_total"),
      CRC: port.rate("port_rx_crc_errors_total"),
      "beyond FEC": port.rate("port_fec_uncorrectable_codewords_total"),
    }),
  ),
  chart("Light received, weakest lane", "dBm", { [legend]: port.rxPowerDbm }),
];

/**
 * @param {Figures} port
 * @param {string} legend
 */
const trafficCharts = (port, legend) => [
  chart("Load", SHARE, { [legend]: port.load }, LOAD),
  chart("Sent", "bps", { [legend]: port.sentBits }),
  chart("Received", "bps", { [legend]: port.receivedBits }),
];

/** @param {Figures} port */
const deviceStats = (port) => [
  stat("Last poll", "none", `max(weir_device_up{${DEVICE}})`, {
    words: { 0: "failed", 1: "read" },
    steps: [
      [null, "red"],
      [1, "green"],
    ],
  }),
  stat("Things not read", "none", `max(weir_device_unavailable{${DEVICE}})`, {
    description: "What the last poll could not read. The server's log names each.",
  }),
  stat("Ports gone down", "none", `sum(${port.wentDown})`, WENT_DOWN),
  stat("Highest load", SHARE, `max(${port.load})`, LOAD),
];

function fabric() {
  const only = 'site=~"$site"';
  const port = portFigures(only);
  const unread = `1 - max by (site, device) (weir_device_up{${only}})`;
  const lastRead = `max by (site, device) (weir_device_last_sample_timestamp_seconds{${only}})`;
  const [inDrops, outDrops, errors, timeouts] = [
    "rx_drops",
    "drops",
    "rx_errors",
    "ack_timeouts",
  ].map((counter) => `round(${port.increase(`port_${counter}_total`)})`);
  /** @type {(how: "sum" | "max", counter: string) => string} */
  const bySite = (how, counter) => siteRate(how, `weir_${counter}_total{${only}}`);
  const overview = { width: 6, points: FABRIC_POINTS };
  return dashboard({
    uid: "weir-fabric",
    title: "Weir: fabric",
    variables: [SITE],
    tiles: [
      stat("Devices not read", "none", `sum(${unread})`, NONE_IS_GOOD),
      stat("Ports gone down", "none", `sum(${port.wentDown})`, WENT_DOWN),
      stat("Most paused port", SHARE, `max(${port.paused})`, PAUSED),
      stat("Ingress drops", "short", `sum(${inDrops})`, IN_RANGE),
      stat("Receive errors", "short", `sum(${errors})`, IN_RANGE),
      stat("RoCE timeouts", "short", `sum(${timeouts})`, IN_RANGE),
      chart(
        "RDMA traffic",
        "bps",
        { "site {{site}}": `8 * ${bySite("sum", "port_rdma_tx_bytes")}` },
        overview,
      ),
      chart(
        "Most paused port",
        SHARE,
        { "site {{site}}": bySite("max", "priority_rx_pause_seconds") },
        { ...PAUSED, ...overview },
      ),
      chart(
        "ECN marks",
        "pps",
        { "site {{site}}": bySite("sum", "priority_ecn_marked_packets") },
        overview,
      ),
      chart(
        "Drops",
        "pps",
        lines("site {{site}}", {
          ingress: bySite("sum", "port_rx_drops"),
          egress: bySite("sum", "port_drops"),
        }),
        overview,
      ),
      worst("Sending the most pause frames", "pps", port.pausesSent, PAUSING),
      worst("Paused the longest", SHARE, port.paused, PAUSED),
      worst("Marking the most", "pps", port.marks),
      worst("Most ingress drops", "short", inDrops, IN_RANGE),
      worst("Most egress drops", "short", outDrops, IN_RANGE),
      worst("Most receive errors", "short", errors, IN_RANGE),
      worst("Highest load", SHARE, port.load, LOAD),
      worst("Most RoCE timeouts", "short", timeouts, IN_RANGE),
      worst(
        "Most PFC watchdog storms",
        "short",
        `round(${port.increase("priority_watchdog_storms_total")})`,
        IN_RANGE,
      ),
      worst(
        "Most link flaps",
        "short",
        `round(${port.increase("port_link_downs_total")})`,
        IN_RANGE,
      ),
      ranking("Ports gone down", "none", withKind(`topk(100, ${port.wentDown} > 0)`), {
        ...WENT_DOWN,
        words: { 1: "down" },
        empty: "None among the devices that were read",
      }),
      ranking(
        "Devices not read, and when they last were",
        "dateTimeFromNow",
        withKind(`topk(100, 1000 * ${lastRead} and ${unread} > 0)`),
        { words: { 0: "never" }, empty: "None that a server reports" },
      ),
    ],
  });
}

/** @param {string} kind */
const deviceVariables = (kind) => [
  SITE,
  oneOf("device", `weir_device_info{kind="${kind}", site=~"$site"}`),
  someOf("port", `weir_port_up{${DEVICE}}`, ".*"),
];

function oneSwitch() {
  const port = portFigures(`${DEVICE}, port=~"$port"`);
  const stormed = `sum(${port.now("priority_watchdog_stormed")})`;
  return dashboard({
    uid: "weir-switch",
    title: "Weir: switch",
    variables: deviceVariables("switch"),
    tiles: [
      ...deviceStats(port),
      stat("Most paused port", SHARE, `max(${port.paused})`, PAUSED),
      stat("Ports in a PFC storm", "none", stormed, NONE_IS_GOOD),
      ...[trafficCharts, pauseCharts, queueCharts, faultCharts].flatMap((row) =>
        row(port, "{{port}}"),
      ),
    ],
  });
}

function host() {
  const port = portFigures(`${DEVICE}, port=~"$port"`);
  /** @type {(counters: Record<string, string>) => Record<string, string>} */
  const rates = (counters) =>
    Object.fromEntries(
      Object.entries(counters).map(([what, name]) => [
        `{{port}} ${what}`,
        port.rate(`port_${name}_total`),
      ]),
    );
  /** @type {(counter: string) => string} */
  const total = (counter) => `round(sum(${port.increase(`port_${counter}_total`)}))`;
  return dashboard({
    uid: "weir-host",
    title: "Weir: host",
    variables: deviceVariables("host"),
    tiles: [
      ...deviceStats(port),
      stat("RoCE timeouts", "short", total("ack_timeouts"), IN_RANGE),
      stat("Pause storms", "short", total("pause_storms"), IN_RANGE),
      ...trafficCharts(port, "{{port}}"),
      chart(
        "Congestion on the way here",
        "pps",
        rates({ "ECN marks": "ce_received", "CNPs sent": "cnp_sent" }),
      ),
      chart("Told to slow down", "pps", rates({ "CNPs handled": "cnp_handled" })),
      chart(
        "Signs of lost packets",
        "cps",
        rates({
          timeouts: "ack_timeouts",
          "out of sequence": "out_of_sequence",
          NAKs: "sequence_naks",
        }),
      ),
      ...pauseCharts(port, "{{port}}"),
      ...faultCharts(port, "{{port}}"),
    ],
  });
}

function longHaul() {
  // Naming the devices first spares Prometheus from reading every port of the fabric.
  const only = 'device=~"$device"';
  const all = portFigures(only);
  /** @type {(query: string) => string} */
  const joined = (query) => `((${query}) and on (device, port) weir_long_haul_info{${only}})`;
  /** @type {(figure: Figures["now"]) => Figures["now"]} */
  const joining =
    (figure) =>
    (...names) =>
      joined(figure(...names));
  const port = /** @type {Figures} */ (
    Object.fromEntries(
      Object.entries(all).map(([name, figure]) => [
        name,
        typeof figure === "string" ? joined(figure) : joining(figure),
      ]),
    )
  );
  const expected = `max by (site, device, port) (weir_long_haul_info{${only}})`;
  const isUp = port.now("port_up");
  return dashboard({
    uid: "weir-long-haul",
    title: "Weir: long-haul links",
    variables: [
      someOf("site", "weir_long_haul_info", ".*"),
      someOf("device", 'weir_long_haul_info{site=~"$site"}'),
    ],
    tiles: [
      stat("Ends not read", "none", `sum(0 * ${isUp} or ${expected})`, NONE_IS_GOOD),
      stat("Ends down", "none", `sum(1 - ${isUp})`, NONE_IS_GOOD),
      stat("Highest load", SHARE, `max(${port.load})`, LOAD),
      stat("Most paused port", SHARE, `max(${port.paused})`, PAUSED),
      stat("Ingress drops", "short", `round(sum(${port.increase("port_rx_drops_total")}))`, {
        ...NONE_IS_GOOD,
        description:
          "Over the time range. On a long link, suspect too little headroom: see `weir headroom`.",
      }),
      stat(
        "Receive errors",
        "short",
        `round(sum(${port.increase("port_rx_errors_total")}))`,
        IN_RANGE,
      ),
      chart(
        "Leaving each site",
        "bps",
        lines("site {{site}}", {
          sent: `sum by (site) (${port.sentBits})`,
          capacity: `8 * sum by (site) (${port.now("port_speed_bytes_per_second")} * ${isUp})`,
        }),
      ),
      chart("Load", SHARE, { "{{device}}:{{port}}": port.load }, LOAD),
      { ...worst("Highest load", SHARE, port.load, LOAD), height: 8 },
      ...[pauseCharts, queueCharts, faultCharts].flatMap((row) => row(port, "{{device}}:{{port}}")),
    ],
  });
}

export const DASHBOARDS = [fabric(), alarms(), jobs(), oneSwitch(), host(), longHaul()];
