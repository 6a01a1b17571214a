// Asks the Prometheus whose URL is the script's first argument.

import assert from "node:assert/strict";

/** @typedef {{metric: Record<string, string>, value?: [number, string], values?: [number, string][]}} Series */

/**
 * @param {string} route
 * @param {Record<string, string>} parameters
 */
export async function ask(route, parameters = {}) {
  const response = await fetch(
    `${process.argv[2]}/api/v1/${route}?${new URLSearchParams(parameters)}`,
  );
  const { status, error, data } = await response.json();
  assert.equal(status, "success", `${error} in ${JSON.stringify(parameters)}`);
  return data;
}

/** @type {(query: string) => Promise<Series[]>} */
export const instant = async (query) => (await ask("query", { query })).result;

/** @type {(query: string) => Promise<Series[]>} */
export async function lastMinute(query) {
  const now = Date.now() / 1000;
  return (await ask("query_range", { query, start: `${now - 60}`, end: `${now}`, step: "2" }))
    .result;
}

/** @param {string} text */
export const metricsIn = (text) => [...new Set(text.match(/\bweir_\w+/g))];
