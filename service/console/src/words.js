// Figures and times in words.

import { now } from "./state.js";

/** @import {Figure} from "./types.js" */

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
/** @type {[string, number][]} */
const UNITS = [
  ["day", 86_400],
  ["hour", 3600],
  ["minute", 60],
];

/** @param {number} share */
export const percent = (share) =>
  share > 0 && share < 1e-4
    ? "<0.01%"
    : `${Number((100 * share).toPrecision(share < 0.01 ? 1 : 3))}%`;
/** @param {number} rate */
export const perSecond = (rate) => `${COMPACT.format(rate)}/s`;
/** @param {number} rate */
export const bits = (rate) => `${Number((rate / 1e9).toPrecision(3))} Gb/s`;

/** @type {(value: Figure | undefined, show: (value: number) => string) => string} */
export const orUnknown = (value, show) => (value == null ? "–" : show(value));

/** @type {(number: number, noun: string) => string} */
export const count = (number, noun) =>
  `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : noun.endsWith("ch") ? "es" : "s"}`;

/**
 * A device's or a knob's name keeps its case.
 * @param {string} text
 */
export const sentence = (text) =>
  text.replace(/^[a-z](?=[a-z]*[ ,])/, (letter) => letter.toUpperCase()).replace(/\.?$/, ".");

/** @param {number} milliseconds */
export function duration(milliseconds) {
  const seconds = Math.max(0, milliseconds / 1000);
  const [unit, length] = UNITS.find(([, length]) => seconds >= 2 * length) ?? ["second", 1];
  return count(Math.round(seconds / length), unit);
}

/** @param {string} time */
export function ago(time) {
  const age = now() - Date.parse(time);
  return age < -2000 ? `in ${duration(-age)}` : `${duration(age)} ago`;
}

/**
 * In the browser's time zone, which it names.
 * @param {string | number} time
 */
export const clock = (time) =>
  new Date(time).toLocaleString(undefined, {
    month: "short",
    day: "numeric",
    hour: "2-digit",
    minute: "2-digit",
    second: "2-digit",
    hourCycle: "h23",
    timeZoneName: "short",
  });
