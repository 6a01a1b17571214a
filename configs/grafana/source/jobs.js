// Each job's network, beside what other exporters say of its hosts.

import { chart, dashboard, ranking, someOf, stat } from "./panels.js";
import { portFigures, withKind } from "./queries.js";

const SHARE = "percentunit";
const HOSTS = 'max by (job_id, job_name, device) (weir_job_host_info{job_id=~"$job_id"})';
/** Each pattern's first group is the host's short name. A later label outranks an earlier one. */
const HOST_LABELS = ["instance", "Hostname", "hostname"];
const NAME = "([^.:]+).*";

/** @param {string} query Another exporter's, which is given the label `device`. */
const byHost = (query) =>
  `avg by (device) (${HOST_LABELS.reduce((inner, label) => `label_replace(${inner}, "device", "$1", "${label}", "${NAME}")`, query)})`;

/** @type {(how: "avg" | "max" | "sum", query: string) => string} */
const byJob = (how, query) =>
  `${how} by (job_id, job_name) (${HOSTS} * on (device) group_left ${how} by (device) (${query}))`;

/**
 * NVIDIA's dcgm-exporter, AMD's device-metrics-exporter with and without its prefix, and Ascend's npu-exporter.
 * @param {string[]} queries
 */
const ofAnyVendor = (...queries) => queries.map(byHost).join(" or ");

const BUSY = ofAnyVendor(
  ...[
    "DCGM_FI_DEV_GPU_UTIL",
    "gpu_gfx_activity",
    "amd_gpu_gfx_activity",
    "npu_chip_info_utilization",
  ].map((name) => `${name} / 100`),
);
const FILLED = ofAnyVendor(
  "DCGM_FI_DEV_FB_USED / (DCGM_FI_DEV_FB_USED + DCGM_FI_DEV_FB_FREE)",
  "gpu_used_vram / gpu_total_vram",
  "amd_gpu_used_vram / amd_gpu_total_vram",
  "npu_chip_info_hbm_used_memory / npu_chip_info_hbm_total_memory",
);
const CPU = byHost('1 - rate(node_cpu_seconds_total{mode="idle"}[$__rate_interval])');
const MEMORY = byHost("1 - node_memory_MemAvailable_bytes / node_memory_MemTotal_bytes");

export function jobs() {
  const port = portFigures('device!=""');
  /** @type {(title: string, unit: string, query: string, description?: string) => ReturnType<typeof chart>} */
  const line = (title, unit, query, description) =>
    chart(title, unit, { "{{job_id}} {{job_name}}": query }, { description, width: 6 });
  const elsewhere =
    "From other exporters, whose `instance` or host name must begin as Weir's does.";
  /** @type {(title: string, unit: string, query: string) => ReturnType<typeof ranking>} */
  const worst = (title, unit, query) =>
    ranking(title, unit, withKind(`topk(10, (${query}) and on (device) ${HOSTS})`));
  return dashboard({
    uid: "weir-jobs",
    title: "Weir: jobs",
    variables: [someOf("job_id", "weir_job_host_info", ".*")],
    tiles: [
      { ...stat("Running jobs", "none", `count(count by (job_id) (${HOSTS}))`), width: 8 },
      { ...stat("Their hosts", "none", `count(count by (device) (${HOSTS}))`), width: 8 },
      {
        ...stat("Scheduler", "none", "max(weir_scheduler_failing)", {
          words: { 0: "no error", 1: "not read" },
          steps: [
            [null, "green"],
            [1, "red"],
          ],
        }),
        width: 8,
      },
      line("Sent", "bps", byJob("sum", port.sentBits)),
      line("Most paused NIC", SHARE, byJob("max", port.paused)),
      line("Told to slow down", "pps", byJob("sum", port.rate("port_cnp_handled_total"))),
      line("RoCE timeouts", "cps", byJob("sum", port.rate("port_ack_timeouts_total"))),
      line("Accelerators busy", SHARE, byJob("avg", BUSY), elsewhere),
      line("Accelerator memory", SHARE, byJob("avg", FILLED), elsewhere),
      line("CPUs busy", SHARE, byJob("avg", CPU), elsewhere),
      line("Host memory", SHARE, byJob("avg", MEMORY), elsewhere),
      worst("Busiest NICs", SHARE, port.load),
      worst("NICs told to slow down the most", "pps", port.rate("port_cnp_handled_total")),
      worst("Hosts whose accelerators idle the most", SHARE, `1 - (${BUSY})`),
    ],
  });
}
