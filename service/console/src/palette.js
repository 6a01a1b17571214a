// The map's colours, since a canvas takes none from the stylesheet.

import { toneOf } from "./figures.js";
import { redraw } from "./state.js";

/** @import {Scale} from "./figures.js" */

const darkness = matchMedia("(prefers-color-scheme: dark)");
darkness.onchange = redraw;

const LIGHT = {
  page: "#ffffff",
  site: "#f4f6f9",
  text: "#1a222e",
  faint: "#566171",
  device: "#3c4859",
  unknown: "#e2ded8",
  warning: "#e08600",
  critical: "#d21f2e",
  ordinary: ["#c3d0df", "#a3b5cb", "#8399b3", "#5a7596", "#35506f"],
};
const DARK = {
  page: "#11161d",
  site: "#1a212b",
  text: "#e4e8ee",
  faint: "#9ba7b7",
  device: "#aab6c5",
  unknown: "#33302d",
  warning: "#ffb020",
  critical: "#ff5560",
  ordinary: ["#34445a", "#465c78", "#5d789a", "#88a3c4", "#bdd2ea"],
};

export const palette = () => (darkness.matches ? DARK : LIGHT);

/** The level of a link that is down, which is above every other. */
export const DOWN = 9;

/** @type {(level: number, scale: Scale) => string} */
export function colour(level, scale) {
  const tone = level === DOWN ? "critical" : toneOf(level, scale);
  return tone ? palette()[tone] : (palette().ordinary[level] ?? palette().unknown);
}
