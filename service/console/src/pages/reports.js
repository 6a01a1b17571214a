// The reports; starting a tuning run or an inspection, following it, and reading its report.

import { go } from "../address.js";
import { get, post, queryString, Refusal, request } from "../api.js";
import { ask, choice, field, fileText, LENGTHS, nanoseconds } from "../dialog.js";
import { h } from "../dom.js";
import { fetchList } from "../list.js";
import { action, actions, heading, link, notice, tag, when } from "../parts.js";
import { sentence } from "../words.js";
import { makePlan } from "./changes.js";

/** @import {List} from "../list.js" */
/** @import {Listing, Page, ReportRow} from "../types.js" */

/** @type {List<ReportRow>} */
const REPORTS = {
  name: "reports",
  key: (row) => row.id,
  empty: "There are no reports yet.",
  columns: [
    { label: "Report", sort: "headline", cell: (row) => link({ report: row.id }, row.headline) },
    { label: "Kind", sort: "kind", style: "short", cell: (row) => row.kind },
    {
      label: "State",
      sort: "state",
      style: "short",
      cell: (row) =>
        row.state === "done"
          ? row.state
          : tag(row.state, row.state === "failed" ? "warning" : "faint"),
    },
    { label: "When", sort: "time", style: "short", cell: (row) => when(row.time) },
    { label: "By", sort: "by", style: "short", cell: (row) => row.by },
  ],
};

/** The report that was read last. It never changes, so it is fetched once. */
let read = { path: "", markup: "" };

/** @type {Page} */
export async function reports() {
  const list = await fetchList("lists/reports", {}, REPORTS);
  return {
    title: "Reports",
    body: () => [
      heading("", "Reports"),
      actions(action("Inspect", inspect), action("Tune", tune)),
      list.draw(),
    ],
  };
}

/** @type {Page} */
export async function report(address) {
  const id = address.get("report") ?? "";
  /** @type {Listing<ReportRow>} */
  const { rows } = await get("lists/reports", { id });
  const it = rows.find((row) => row.id === id);
  if (!it) throw new Refusal("there is no such report: the server keeps only the latest", 400);
  const [path, params] = [".html", ".yaml"].map((ending) =>
    it.files.find((file) => file.endsWith(ending)),
  );
  if (path && read.path !== path) {
    const page = await (await request(path)).text();
    read = { path, markup: page.slice(page.indexOf("<body>")).replace(/<\/?main>/g, "") };
  }
  const { markup } = read;
  const about = () => [
    `${it.kind === "tuning" ? "Tuning run" : it.kind === "scheduled" ? "Schedule" : "Inspection"} of ${it.by}, `,
    when(it.time),
  ];
  const stop = () =>
    ask({
      title: "Stop it now",
      text: "Its report will have what it has found so far.",
      confirm: "Stop",
      act: () => post(`reports/${id}/stop`),
    });
  const plan = (/** @type {string} */ file) => () =>
    ask({
      title: "Make its plan",
      text: "This reads the devices, and changes none.",
      confirm: "Make the plan",
      act: async () => makePlan(await (await request(file)).text(), it.only),
    });
  const buttons = () =>
    h(
      "div.actions",
      {},
      params && actions(action("Make its plan", plan(params), "primary")),
      it.files.map((file) =>
        h(
          "button",
          { type: "button", onclick: () => download(file) },
          `Save ${file.split(".").pop()?.toUpperCase()}`,
        ),
      ),
    );
  return {
    title: it.headline,
    body: () =>
      path
        ? [
            h("p.faint", {}, about()),
            buttons(),
            h("div.report", { "data-keep": true, "data-key": path }),
          ]
        : [
            heading(about(), it.state === "failed" ? "There is no report" : it.headline),
            notice("warning", [it.state === "failed" && sentence(it.headline)]),
            it.state === "running" && [
              h("p", {}, h("progress", { value: it.share, "aria-label": "Progress" })),
              h("p.faint", {}, "It changes no device, and goes on if you leave this page."),
              actions(action("Stop", stop)),
            ],
          ],
    shown(main) {
      const frame = main.querySelector(".report:empty");
      // The server made this markup, and escaped every name in it. No script in it could run.
      if (frame) frame.innerHTML = markup;
    },
  };
}

/** @param {string} path */
async function download(path) {
  const href = URL.createObjectURL(
    new Blob([await (await request(path)).blob()], { type: "application/octet-stream" }),
  );
  Object.assign(document.createElement("a"), { href, download: path.split("/").pop() }).click();
  URL.revokeObjectURL(href);
}

/** @type {(kind: string, order: object) => Promise<void>} */
async function start(kind, order) {
  /** @type {ReportRow} */
  const { id } = await post(`reports/${kind}`, order);
  go(queryString({ report: id }));
}

const inspect = () =>
  ask({
    title: "Inspect the fabric",
    text: "A soak watches for a time, and gives each link pass, fail or unknown.",
    fields: [
      choice("Soak for", "seconds", [
        ["", "No soak: as it is now"],
        [10, "10 seconds"],
        [300, "5 minutes"],
        [1800, "30 minutes"],
        ...LENGTHS,
      ]),
      field("Only these devices", "devices"),
    ],
    confirm: "Start",
    act: ({ seconds, devices }) =>
      start("inspection", { for_ns: nanoseconds(seconds), only: { devices: devices || null } }),
  });

const tune = () =>
  ask({
    title: "Tune on the twin",
    text: "This searches a simulation of the fabric for better settings. It takes some minutes, and changes no device.",
    fields: [
      fileText(
        "Workload. Without one it is learnt from counters, which finds less",
        "workload",
        false,
      ),
      choice("Goal", "goal", [
        ["finish", "Finish sooner"],
        ["latency", "Lower latency of small flows"],
        ["quiet", "Fewer pauses"],
      ]),
      field("Runs of the twin", "evaluations", {
        type: "number",
        min: 1,
        value: 200,
        required: true,
      }),
      field("Only these devices", "devices"),
    ],
    confirm: "Start",
    act: ({ workload, goal, evaluations, devices }) =>
      start("tuning", {
        workload: workload.trim() ? workload : null,
        goal,
        evaluations: Number(evaluations),
        only: { devices: devices || null },
      }),
  });
