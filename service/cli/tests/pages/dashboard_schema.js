// Checks a folder of dashboards against Grafana's own types, by compiling each as a literal.

import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

const PANELS = "@grafana/schema/dist/esm/raw/composable";
const PRELUDE = `
import type { AnnotationQuery, Dashboard, Panel } from "@grafana/schema";
import type { Options as Stat } from "${PANELS}/stat/panelcfg/x/StatPanelCfg_types.gen";
import type { Options as Table } from "${PANELS}/table/panelcfg/x/TablePanelCfg_types.gen";
import type { Options as Chart } from "${PANELS}/timeseries/panelcfg/x/TimeSeriesPanelCfg_types.gen";

// JSON holds an enum's value, which TypeScript would not take for the enum.
type Json<T> = T extends string ? \`\${T}\` : T extends object ? { [K in keyof T]: Json<T[K]> } : T;
// Grafana fills in the options that a panel leaves out.
type Of<Type, Options> = Omit<Panel, "type" | "options"> & { type: Type; options: Partial<Options> };
type Panels = Of<"stat", Stat> | Of<"table", Table> | Of<"timeseries", Chart>;
// The Prometheus data source adds these to an annotation (annotations.ts in @grafana/prometheus).
type Marks = AnnotationQuery &
  Record<"expr" | "step" | "titleFormat" | "textFormat" | "tagKeys", string> & { useValueForTime: boolean };
type Ours = { panels: Panels[]; annotations: { list: Marks[] } };

export const dashboard: Json<Omit<Dashboard, keyof Ours> & Ours> =
`;

const folder = process.argv[2];
const files = readdirSync(folder).map((name) => {
  const file = name.replace(/json$/, "mts");
  writeFileSync(file, PRELUDE + readFileSync(`${folder}/${name}`, "utf8"));
  return file;
});
symlinkSync(fileURLToPath(new URL("../../../../node_modules", import.meta.url)), "node_modules");
const options = ["--noEmit", "--strict", "--skipLibCheck", "--module", "preserve"];
const { status, error } = spawnSync("node_modules/.bin/tsc", [...options, ...files], {
  stdio: "inherit",
});
if (error) throw error;
process.exit(status === 0 ? 0 : 1);
