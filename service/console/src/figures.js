// A link's figures: how each is worded, and when it is trouble.

import { percent, perSecond } from "./words.js";

/** @import {Figure, FigureName} from "./types.js" */
/**
 * From the level `warning` on it is trouble, and from `critical` on bad trouble. Load and marks never are.
 * @typedef {{name: FigureName, label: string, steps: number[], show: (value: number) => string, warning: number, critical: number}} Scale
 */

const NEVER = { warning: Number.POSITIVE_INFINITY, critical: Number.POSITIVE_INFINITY };

/** @type {Scale[]} */
export const SCALES = [
  {
    name: "paused",
    label: "Time paused",
    steps: [1e-3, 0.01, 0.25, 0.5],
    show: percent,
    warning: 3,
    critical: 4,
  },
  { name: "load", label: "Load", steps: [0.25, 0.5, 0.75, 0.9], show: percent, ...NEVER },
  {
    name: "pause_frames",
    label: "Pause frames",
    steps: [1, 100, 1e3, 1e4],
    show: perSecond,
    ...NEVER,
  },
  { name: "marks", label: "ECN marks", steps: [1, 1e3, 1e5, 1e6], show: perSecond, ...NEVER },
  {
    name: "errors",
    label: "Errors, drops",
    steps: [0.01, 100],
    show: perSecond,
    warning: 1,
    critical: 2,
  },
];

/**
 * How many of the scale's steps it has reached, or -1 if it is unknown.
 * @type {(value: Figure, scale: Scale) => number}
 */
export const levelOf = (value, { steps }) =>
  value === null ? -1 : steps.filter((step) => value >= step).length;

/** @type {(level: number, scale: Scale) => "critical" | "warning" | ""} */
export const toneOf = (level, { warning, critical }) =>
  level >= critical ? "critical" : level >= warning ? "warning" : "";
