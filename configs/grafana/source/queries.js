// PromQL for the figures of a port. Each gives one series a port, or none where it is unknown.

/** Taking the maximum picks the worst priority, and counts once what two servers both report. */
const BY_PORT = "max by (site, device, port)";

/** @param {string} only Label matchers. */
export function portFigures(only) {
  /** @type {(wrap: (series: string) => string) => (...names: string[]) => string} */
  const firstKnown =
    (wrap) =>
    (...names) =>
      `${BY_PORT} (${names.map((name) => wrap(`weir_${name}{${only}}`)).join(" or ")})`;
  const now = firstKnown((series) => series);
  const rate = firstKnown((series) => `rate(${series}[$__rate_interval])`);
  const increase = firstKnown((series) => `increase(${series}[$__range])`);
  // Some NICs count only their RDMA bytes.
  const sent = rate("port_tx_bytes_total", "port_rdma_tx_bytes_total");
  const received = rate("port_rx_bytes_total", "port_rdma_rx_bytes_total");
  const speed = `(${now("port_speed_bytes_per_second")} > 0)`;
  /** @type {(counter: string) => string} */
  const byPriorityOrPort = (counter) =>
    `(${rate(`priority_${counter}_total`)} or ${rate(`port_${counter}_total`)})`;
  const wasUp = firstKnown((series) => `max_over_time(${series}[$__range])`)("port_up");
  return {
    now,
    rate,
    increase,
    sentBits: `8 * ${sent}`,
    receivedBits: `8 * ${received}`,
    load: `${sent} / ${speed}`,
    paused: rate("priority_rx_pause_seconds_total"),
    pausesReceived: byPriorityOrPort("rx_pause_frames"),
    pausesSent: byPriorityOrPort("tx_pause_frames"),
    marks: rate("priority_ecn_marked_packets_total"),
    // A port that was never up in the range is most likely not cabled.
    wentDown: `(1 - ${now("port_up")}) * ${wasUp}`,
    rxPowerDbm: `10 * log10(1000 * ${now("port_rx_power_watts")})`,
  };
}

/**
 * Adds the label `kind`, by which a row links to the dashboard of a switch or of a host.
 * @param {string} query
 */
export const withKind = (query) =>
  `(${query}) * on (device) group_left (kind) topk by (device) (1, weir_device_info)`;

/**
 * Goes straight to sites, since a step by port makes a chart of the whole fabric far slower.
 * @param {"sum" | "max"} how
 * @param {string} series
 */
export const siteRate = (how, series) =>
  `max by (site) (${how} by (site, instance) (rate(${series}[$__rate_interval])))`;
