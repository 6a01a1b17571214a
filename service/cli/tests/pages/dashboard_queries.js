// Runs every variable's and panel's query, filled in as Grafana would, on the lab of two sites.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { DASHBOARDS } from "./dashboard_files.js";
import { eventually } from "./eventually.js";
import { ask, instant, lastMinute, metricsIn } from "./prometheus_api.js";

/** @import {Dashboard} from "./dashboard_files.js" */
/** @import {Series} from "./prometheus_api.js" */

/** No device of the lab has these. A query on nothing else must succeed, and give nothing. */
const NOT_IN_LAB = [
  "weir_port_pause_storms_total",
  "weir_port_rx_pause_frames_total",
  "weir_port_tx_pause_frames_total",
  "weir_priority_watchdog_stormed",
  "weir_priority_watchdog_storms_total",
];
/** Its switches have these, but its hosts are only sysfs, and these come by ethtool. */
const NOT_ON_HOSTS = [
  "weir_port_drops_total",
  "weir_port_fec_uncorrectable_codewords_total",
  "weir_port_rx_crc_errors_total",
  "weir_port_rx_drops_total",
  "weir_port_rx_errors_total",
  "weir_port_rx_power_watts",
  "weir_priority_rx_pause_frames_total",
  "weir_priority_rx_pause_seconds_total",
  "weir_priority_tx_pause_frames_total",
];

/**
 * Gives what each panel shows, with each variable at its default.
 * @param {Dashboard} dashboard
 */
async function open({ uid, templating, panels }) {
  /** @type {Record<string, string>} */
  const values = { __rate_interval: "1m", __range: "1h" };
  /** @param {string} query */
  const filled = (query) =>
    query.replace(/\$([a-z_]+)/g, (_, name) => values[name] ?? assert.fail(`no $${name}`));
  for (const { name, query, includeAll, allValue } of templating.list.slice(1)) {
    const [, series, label] = query.match(/^label_values\((.+), (\w+)\)$/) ?? assert.fail(query);
    /** @type {string[]} */
    const offered = await ask(`label/${label}/values`, { "match[]": filled(series) });
    assert.notEqual(offered.length, 0, `${uid} offers no ${name}`);
    values[name] = includeAll ? (allValue ?? `(${offered.join("|")})`) : offered[0];
  }
  const absent = [...NOT_IN_LAB, ...(/host|jobs/.test(uid) ? NOT_ON_HOSTS : [])];
  /** @type {Record<string, Series[]>} */
  const shown = {};
  for (const { type, title, targets } of panels) {
    for (const target of targets) {
      const series = await (target.instant ? instant : lastMinute)(filled(target.expr));
      const figures = metricsIn(target.expr).filter((name) => !name.endsWith("_info"));
      const isUnknown = figures.length > 0 && figures.every((name) => absent.includes(name));
      assert.equal(
        series.length === 0,
        isUnknown,
        `${uid}, ${title}: ${series.length} series from ${target.expr}`,
      );
      const samples = series.flatMap(({ value, values }) => values ?? [value]);
      // Light is in dBm, which is negative below a milliwatt.
      const least = target.expr.includes("log10") ? -40 : 0;
      assert.ok(
        samples.every((sample) => Number(sample?.[1]) >= least),
        `${uid}, ${title}: ${samples}`,
      );
      shown[`${type} ${title}`] = series;
    }
  }
  return shown;
}

await eventually(async () =>
  assert.equal((await instant('weir_port_up{device="gpu008"} == 1')).length, 1),
);
writeFileSync("hosts/gpu008/sys/class/net/eth0/operstate", "down\n");
writeFileSync("hosts/gpu008/sys/class/infiniband/mlx5_0/ports/1/state", "1: DOWN\n");
writeFileSync("hosts/gpu008/sys/class/infiniband/mlx5_0/ports/1/phys_state", "3: Disabled\n");

await eventually(async () => {
  /** @type {Record<string, Record<string, Series[]>>} */
  const shown = {};
  for (const dashboard of DASHBOARDS) shown[dashboard.uid] = await open(dashboard);
  const [fabric, longHaul] = [shown["weir-fabric"], shown["weir-long-haul"]];
  /** @param {Series[]} series */
  const figure = ([{ value }]) => Number(value?.[1]);
  /** @param {Series[]} series */
  const rows = (series) => series.map(({ metric }) => `${metric.kind} ${metric.device}`).sort();

  assert.equal(figure(fabric["stat Devices not read"]), 1);
  assert.deepEqual(rows(fabric["table Devices not read, and when they last were"]), ["host spare"]);
  assert.equal(figure(fabric["stat Ports gone down"]), 1);
  assert.deepEqual(rows(fabric["table Ports gone down"]), ["host gpu008"]);
  assert.equal(fabric["table Highest load"].length, 10);
  assert.deepEqual(
    fabric["timeseries RDMA traffic"].map(({ metric }) => metric.site),
    ["a", "b"],
  );
  assert.deepEqual(
    rows(longHaul["table Highest load"]),
    [1, 2, 3, 4].map((n) => `switch spine0${n}`),
  );
  const alarms = shown["weir-alarms"];
  const listed = alarms["table Open alarms, and for how long"].map(({ metric }) => metric);
  assert.equal(listed.filter(({ check }) => check === "link-down").length, 1);
  assert.ok(listed.every(({ kind, alarm }) => kind && alarm));
  assert.ok(
    figure(alarms["stat Critical"]) > 0 && figure(alarms["stat Longest wait to be sent"]) > 0,
  );
  assert.equal(figure(alarms["stat Receivers failing"]), 1);
  for (const { annotations } of DASHBOARDS) {
    const [mark, ...others] = await instant(annotations.list[0].expr);
    assert.deepEqual([mark.metric.status, others], ["applied", []]);
    assert.ok(Math.abs(figure([mark]) - Date.now()) < 3600e3);
  }
  const jobs = shown["weir-jobs"];
  /** @param {string} title */
  const byJob = (title) => jobs[`timeseries ${title}`].map(({ values }) => values?.at(-1)?.[1]);
  assert.deepEqual(byJob("Accelerators busy"), ["0.5", "0.125"]);
  assert.deepEqual(byJob("Accelerator memory"), ["0.375", "0.75"]);
  assert.deepEqual([...byJob("CPUs busy"), ...byJob("Host memory")], ["1", "0.75"]);
  assert.equal(figure(jobs["stat Their hosts"]), 4);
  assert.equal(figure(longHaul["stat Ends not read"]), 0);
  assert.ok(figure(longHaul["stat Highest load"]) > 0);
  // The last line of that chart is the capacity: two links of 100G.
  assert.equal(Number(longHaul["timeseries Leaving each site"][0].values?.at(-1)?.[1]), 200e9);
});

/** @type {string[]} */
const inLab = await ask("label/__name__/values");
const used = metricsIn(JSON.stringify(DASHBOARDS));
assert.deepEqual(used.filter((name) => !inLab.includes(name)).sort(), NOT_IN_LAB);
const exportable = metricsIn(readFileSync("exportable.txt", "utf8"));
assert.deepEqual(
  NOT_IN_LAB.filter((name) => !exportable.includes(name)),
  [],
);
