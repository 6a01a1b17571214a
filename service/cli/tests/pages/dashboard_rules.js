// What the schema cannot say of a dashboard.

import assert from "node:assert/strict";
import { DASHBOARDS } from "./dashboard_files.js";

const UIDS = ["alarms", "fabric", "host", "jobs", "long-haul", "switch"].map(
  (name) => `weir-${name}`,
);

assert.deepEqual(DASHBOARDS.map(({ uid }) => uid).sort(), UIDS);
for (const dashboard of DASHBOARDS) {
  const { uid, templating, panels } = dashboard;
  const [source, ...variables] = templating.list;
  const text = JSON.stringify(dashboard);
  assert.ok(!("id" in dashboard || "__inputs" in dashboard), uid);
  assert.deepEqual([source.type, source.query], ["datasource", "prometheus"]);
  for (const { datasource } of [...variables, ...panels]) {
    assert.deepEqual(datasource, { type: "prometheus", uid: `\${${source.name}}` }, uid);
  }
  assert.doesNotMatch(text, /vector\(|"noValue":"0"/, `${uid} shows unknown as zero`);
  const linked = new Set(text.match(/(?<=\/d\/)[a-z-]+(?=\?)/g));
  assert.deepEqual([...linked, uid].sort(), UIDS);
  for (const { title, targets } of panels.filter(({ type }) => type === "table")) {
    assert.ok(
      targets.every(({ expr, instant }) => instant && /^\(topk\(\d+,/.test(expr)),
      `${title} has no bound`,
    );
  }
}
