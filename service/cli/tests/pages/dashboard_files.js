// The dashboards as Grafana gets them.

import { readdirSync, readFileSync } from "node:fs";

/** @typedef {{name: string, type: string, query: string, datasource?: object, includeAll?: boolean, allValue?: string}} Variable */
/** @typedef {{type: string, title: string, datasource: object, targets: {expr: string, instant?: boolean}[]}} Panel */
/** @typedef {{uid: string, title: string, annotations: {list: {expr: string}[]}, templating: {list: Variable[]}, panels: Panel[]}} Dashboard */

const FOLDER = new URL("../../../../configs/grafana/dashboards/", import.meta.url);

/** @type {Dashboard[]} */
export const DASHBOARDS = readdirSync(FOLDER).map((name) =>
  JSON.parse(readFileSync(new URL(name, FOLDER), "utf8")),
);
