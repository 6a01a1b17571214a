// The few kinds of panel and variable that the dashboards are made of.

/** @typedef {{width: number, height: number, body: object}} Tile */
/** @typedef {[number | null, string][]} Steps A colour from each value up. */
/** @typedef {{description?: string, steps?: Steps, words?: Record<number, string>, empty?: string, width?: number, points?: number}} Extras */

const datasource = { type: "prometheus", uid: `\${datasource}` };
const GRID_COLUMNS = 24;
const TO_DEVICE = {
  title: "Open this device",
  url: `/d/weir-\${__data.fields.kind}?var-device=\${__data.fields.device:percentencode}&\${datasource:queryparam}&\${__url_time_range}`,
};

/**
 * @param {string} unit
 * @param {Extras} extras
 */
function display(unit, { steps = [[null, "text"]], words }) {
  const texts = Object.entries(words ?? {}).map(([value, text]) => [value, { text }]);
  // Without its own colour, an unknown would take that of the lowest step, and look healthy.
  const unknown = { match: "null+nan", result: { text: "unknown", color: "text" } };
  return {
    unit,
    thresholds: { mode: "absolute", steps: steps.map(([value, color]) => ({ value, color })) },
    mappings: [
      ...(words ? [{ type: "value", options: Object.fromEntries(texts) }] : []),
      { type: "special", options: unknown },
    ],
  };
}

/** @type {(title: string, unit: string, expr: string, extras?: Extras) => Tile} */
export const stat = (title, unit, expr, extras = {}) => ({
  width: 4,
  height: 4,
  body: {
    type: "stat",
    title,
    description: extras.description,
    targets: [{ refId: "A", expr, instant: true }],
    fieldConfig: { defaults: { ...display(unit, extras), noValue: "unknown" }, overrides: [] },
    options: { graphMode: "none", reduceOptions: { calcs: ["last"] } },
  },
});

/**
 * `lines` holds a query under each legend.
 * @type {(title: string, unit: string, lines: Record<string, string>, extras?: Extras) => Tile}
 */
export const chart = (title, unit, lines, { description, points, width = 8 } = {}) => ({
  width,
  height: 8,
  body: {
    type: "timeseries",
    title,
    description,
    maxDataPoints: points,
    targets: Object.entries(lines).map(([legendFormat, expr], place) => ({
      refId: "ABCDEF"[place],
      legendFormat,
      expr,
    })),
    fieldConfig: {
      defaults: { unit, min: unit === "dBm" ? undefined : 0, noValue: "Not reported" },
      overrides: [],
    },
    options: {
      legend: {
        showLegend: true,
        displayMode: "table",
        placement: "bottom",
        calcs: ["last", "max"],
        sortBy: "Max",
        sortDesc: true,
      },
      tooltip: { mode: "multi", sort: "desc" },
    },
  },
});

/**
 * A table with the highest value first. The query must give the labels `device` and `kind`.
 * @type {(title: string, unit: string, expr: string, extras?: Extras) => Tile}
 */
export function ranking(title, unit, expr, extras = {}) {
  const value = { ...display(unit, extras), "custom.cellOptions": { type: "color-text" } };
  /** @type {(name: string, properties: object) => object} */
  const column = (name, properties) => ({
    matcher: { id: "byName", options: name },
    properties: Object.entries(properties).map(([id, value]) => ({ id, value })),
  });
  return {
    width: extras.width ?? 8,
    height: 9,
    body: {
      type: "table",
      title,
      description: extras.description,
      targets: [{ refId: "A", expr, instant: true, format: "table" }],
      transformations: [{ id: "organize", options: { excludeByName: { Time: true } } }],
      fieldConfig: {
        defaults: { noValue: extras.empty ?? "Not reported" },
        overrides: [
          column("Value", value),
          column("device", { links: [TO_DEVICE] }),
          column("site", { noValue: "–" }),
        ],
      },
      options: { cellHeight: "sm", sortBy: [{ displayName: "Value", desc: true }] },
    },
  };
}

/** @type {(name: string, series: string) => object} */
export const oneOf = (name, series) => ({
  type: "query",
  name,
  datasource,
  query: `label_values(${series}, ${name})`,
  refresh: 2,
  sort: 7,
});

/**
 * With no `allValue`, "All" stands for the listed values alone.
 * @type {(name: string, series: string, allValue?: string) => object}
 */
export const someOf = (name, series, allValue) => ({
  ...oneOf(name, series),
  multi: true,
  includeAll: true,
  allValue,
  current: { text: "All", value: "$__all" },
});

/** Grafana takes each sample's value for the time of the mark, in milliseconds. */
const planMarks = {
  name: "Plans",
  datasource,
  enable: true,
  iconColor: "purple",
  expr: "weir_plan_moved_timestamp_seconds * 1000",
  useValueForTime: true,
  step: "15s",
  titleFormat: "Plan {{plan}}",
  textFormat: "{{status}}",
  tagKeys: "status",
};

/**
 * Lays the tiles out from left to right.
 * @param {{uid: string, title: string, variables: object[], tiles: Tile[]}} parts
 */
export function dashboard({ uid, title, variables, tiles }) {
  let [x, y, bottom] = [0, 0, 0];
  const panels = tiles.map(({ width, height, body }, place) => {
    if (x + width > GRID_COLUMNS) [x, y] = [0, bottom];
    const gridPos = { x, y, w: width, h: height };
    [x, bottom] = [x + width, Math.max(bottom, y + height)];
    return { ...body, id: place + 1, gridPos, datasource };
  });
  const links = Object.entries({
    fabric: "Fabric",
    alarms: "Alarms",
    jobs: "Jobs",
    switch: "Switch",
    host: "Host",
    "long-haul": "Long haul",
  }).map(([name, title]) => ({
    type: "link",
    title,
    // `device` means something else on each dashboard, so only the data source goes along.
    url: `/d/weir-${name}?\${datasource:queryparam}`,
    keepTime: true,
    includeVars: false,
    asDropdown: false,
    targetBlank: false,
    icon: "dashboard",
    tooltip: "",
    tags: [],
  }));
  const source = { type: "datasource", name: "datasource", query: "prometheus" };
  return {
    description: "Generated from Weir's configs/grafana/source by `npm run dashboards`.",
    uid,
    title,
    tags: ["weir"],
    schemaVersion: 39,
    graphTooltip: 1,
    refresh: "1m",
    time: { from: "now-1h", to: "now" },
    links: links.filter((link) => !link.url.startsWith(`/d/${uid}?`)),
    annotations: { list: [planMarks] },
    templating: { list: [source, ...variables] },
    panels,
  };
}
