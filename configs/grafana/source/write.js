// Writes the dashboards' JSON into the folder that it is given.

import { writeFileSync } from "node:fs";
import { DASHBOARDS } from "./dashboards.js";

/** These get a line for each item, so that a diff shows the one query or setting that changed. */
const LISTS = ["links", "templating", "list", "panels", "targets"];

/**
 * @param {unknown} value
 * @param {string} indent
 * @param {boolean} isOpen
 * @returns {string}
 */
function format(value, indent, isOpen) {
  if (!isOpen) return JSON.stringify(value);
  const inner = `${indent} `;
  /** @type {(item: object) => boolean} */
  const isPanel = (item) => "targets" in item;
  const lines = Array.isArray(value)
    ? value.map((item) => format(item, inner, isPanel(item)))
    : Object.entries(value ?? {})
        .filter(([, item]) => item !== undefined)
        .map(([key, item]) => `"${key}": ${format(item, inner, LISTS.includes(key))}`);
  const [open, close] = Array.isArray(value) ? "[]" : "{}";
  return `${open}\n${inner}${lines.join(`,\n${inner}`)}\n${indent}${close}`;
}

for (const dashboard of DASHBOARDS) {
  writeFileSync(`${process.argv[2]}/${dashboard.uid}.json`, `${format(dashboard, "", true)}\n`);
}
