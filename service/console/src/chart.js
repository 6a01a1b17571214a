// Charts of both ends of a link, with one cursor for all of them.

import { h } from "./dom.js";
import { redraw } from "./state.js";
import { clock, orUnknown } from "./words.js";

/** @import {Chart, Figure} from "./types.js" */
/** @typedef {{key: string, title: string, show: (value: number) => string, least: number}} Rate */

const HEIGHT = 110;
const TONES = ["first", "second"];

/**
 * The time under the pointer.
 * @type {number | undefined}
 */
let cursor;

/** @param {number | undefined} time */
function point(time) {
  cursor = time;
  redraw();
}

/**
 * @param {Chart} chart
 * @param {Rate} rate
 * @param {string[]} names Of the ends.
 */
export function plot({ start, step_ns, ends, marks }, { key, title, show, least }, names) {
  const [first, step, series] = [Date.parse(start), step_ns / 1e6, ends.map((end) => end[key])];
  const { length } = series[0];
  const known = series.flat().filter((value) => value !== null);
  const caption = h("h3", {}, title);
  if (!known.length)
    return h(
      "figure",
      { "data-key": key },
      caption,
      h("p.faint", {}, "Not measured in this time."),
    );
  const top = roundUp(Math.max(least, ...known));
  /** @param {number} time */
  const x = (time) => `${Math.max(0, Math.min(100, (100 * (time - first)) / (length * step)))}%`;
  const at =
    cursor === undefined
      ? undefined
      : Math.max(0, Math.min(length - 1, Math.floor((cursor - first) / step)));
  const latest = Math.max(
    ...series.map((values) => values.findLastIndex((value) => value !== null)),
  );
  const read = at ?? latest;
  const legend = series.map((values, end) =>
    h(
      `span.key.${TONES[end]}`,
      {},
      `${names[end]} `,
      h("strong", {}, values[read] === null ? "not measured" : orUnknown(values[read], show)),
    ),
  );
  const levels = [0, 0.5, 1].flatMap((share) => [
    h("line.grid", { x2: "100%", y1: HEIGHT * (1 - share), y2: HEIGHT * (1 - share) }),
    h("text", { x: -6, y: HEIGHT * (1 - share) + 4, "text-anchor": "end" }, show(top * share)),
  ]);
  const times = ["start", "middle", "end"].map((anchor, place) => {
    const time = first + (place / 2) * length * step;
    return h(
      "text",
      { x: x(time), y: HEIGHT + 17, "text-anchor": anchor },
      tick(time, length * step),
    );
  });
  /** @type {(name: string, time: number) => Element} */
  const rule = (name, time) => h(`line.${name}`, { x1: x(time), x2: x(time), y2: HEIGHT });
  const lines = series.map((values, end) => h(`path.${TONES[end]}`, { d: path(values, top) }));
  const handlers = {
    onpointermove: (/** @type {PointerEvent & {currentTarget: Element}} */ event) => {
      const { left, width } = event.currentTarget.getBoundingClientRect();
      point(first + ((event.clientX - left) / width) * length * step);
    },
    onkeydown: (/** @type {KeyboardEvent} */ event) => {
      const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (by) point(first + (read + by * (event.shiftKey ? 10 : 1) + 0.5) * step);
    },
    onpointerleave: () => point(undefined),
    onblur: () => point(undefined),
  };
  return h(
    "figure",
    { "data-key": key },
    h(
      "figcaption",
      {},
      caption,
      legend,
      h("span.faint.reading", {}, `at ${clock(first + read * step)}`),
    ),
    h(
      "svg.chart",
      {
        height: HEIGHT,
        role: "img",
        tabindex: 0,
        "aria-label": `${title}. The arrow keys move through time.`,
        ...handlers,
      },
      levels,
      times,
      h(
        "g",
        {},
        marks.map(({ kind, time }) => rule(`mark-${kind}`, Date.parse(time))),
      ),
      h("svg", { viewBox: `0 0 ${length} 1`, preserveAspectRatio: "none" }, lines),
      at !== undefined && rule("cursor", first + (at + 0.5) * step),
    ),
  );
}

/**
 * A line with a gap wherever the value is unknown.
 * @type {(values: Figure[], top: number) => string}
 */
const path = (values, top) =>
  values
    .map((value, place) => {
      const verb = values[place - 1] == null ? "M" : "L";
      return value === null ? "" : `${verb}${place + 0.5} ${(1 - value / top).toFixed(3)}h0`;
    })
    .join("");

/**
 * To a value whose half is round too.
 * @param {number} value
 */
function roundUp(value) {
  const decade = 10 ** Math.floor(Math.log10(value));
  return decade * ([1, 2, 4, 6, 8].find((factor) => factor * decade >= value) ?? 10);
}

/** @type {(time: number, span: number) => string} */
const tick = (time, span) =>
  new Date(time).toLocaleString(
    undefined,
    span > 2 * 86_400_000
      ? { month: "short", day: "numeric" }
      : { hourCycle: "h23", timeStyle: span > 600_000 ? "short" : "medium" },
  );
