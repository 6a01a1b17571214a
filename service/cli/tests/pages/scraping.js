// What the example configuration makes Prometheus do.

import assert from "node:assert/strict";
import { eventually } from "./eventually.js";
import { ask, instant, metricsIn } from "./prometheus_api.js";

await eventually(async () => {
  const targets = JSON.stringify(await ask("targets"));
  assert.equal((await instant("up == 1")).length, 4, targets);
});

const discovered = await instant('{job="weir-agents", __name__=~"weir_.*"}');
assert.deepEqual(
  discovered.map(({ metric }) => [metric.__name__, metric.device, metric.site]),
  [["weir_agent_up", "spare", "b"]],
);

// promtool's cases make up their own series, so they would not notice a metric's renaming.
/** @type {{query: string}[]} */
const rules = (await ask("rules")).groups[0].rules;
const names = metricsIn(rules.map(({ query }) => query).join(" "));
assert.notEqual(names.length, 0);
for (const name of names) assert.notEqual((await instant(`${name}{job="weir"}`)).length, 0, name);
