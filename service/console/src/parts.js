// The small parts that pages share.

import { changed } from "./address.js";
import { queryString } from "./api.js";
import { h } from "./dom.js";
import { isOperator, state } from "./state.js";
import { ago, clock, duration, sentence } from "./words.js";

/** @import {Query} from "./api.js" */
/** @import {AlarmMark, Child, DeviceRow, Figure} from "./types.js" */

/** @type {(to: Query, ...text: Child[]) => Element} */
export const link = (to, ...text) => h("a", { href: queryString(to) }, ...text);

/** @type {(place: {device: string, port?: string | null}) => Element} */
export const placeLink = ({ device, port }) =>
  link({ device, port }, port ? `${device}:${port}` : device);

/** @param {string | null} plan */
export const planLink = (plan) => plan && link({ plan }, h("code", {}, plan));

/** @type {(text: string, tone?: string) => Element} */
export const tag = (text, tone = "faint") => h(`span.tag.${tone}`, {}, text);

/** @type {(...text: Child[]) => Element} */
export const faint = (...text) => h("span.faint", {}, ...text);

/** @param {AlarmMark | null} alarm */
export const alarmLink = (alarm) =>
  alarm && h(`a.tag.${alarm.severity}`, { href: queryString({ alarm: alarm.id }) }, alarm.check);

/** @param {string} time */
export const when = (time) => h("time", { datetime: time, title: clock(time) }, ago(time));

/** @param {string} time */
export const exactly = (time) => h("time", { datetime: time }, clock(time));

/**
 * An age that the server gave, as it is now.
 * @param {number} nanoseconds
 */
export const age = (nanoseconds) => duration(nanoseconds / 1e6 + Date.now() - state.answeredAt);

/** @param {Figure} nanoseconds */
export const lastRead = (nanoseconds) =>
  nanoseconds === null ? "never read" : `last read ${age(nanoseconds)} ago`;

/** @param {DeviceRow} device */
export function freshness({ reading, age_ns }) {
  if (reading === "fresh") return "up to date";
  return reading === "not-watched" ? faint("not watched") : h("span.warning", {}, lastRead(age_ns));
}

/** @type {(tone: string, lines: Child[]) => Child} */
export function notice(tone, lines) {
  const given = lines.filter(Boolean);
  const item = (/** @type {Child} */ line) =>
    h("li", {}, typeof line === "string" ? sentence(line) : line);
  return given.length > 0 && h(`ul.notice.${tone}`, {}, given.map(item));
}

/**
 * Leaves out the facts that have no value.
 * @param {[string, Child][]} pairs
 */
export function facts(pairs) {
  const given = pairs.filter(([, value]) => (Array.isArray(value) ? value.some(Boolean) : value));
  const pair = (/** @type {[string, Child]} */ [label, value]) => [
    h("dt", { "data-key": label }, label),
    h("dd", { "data-key": label }, value),
  ];
  return given.length > 0 && h("dl", {}, given.flatMap(pair));
}

/** @param {string[]} items */
export const bullets = (items) =>
  items.length > 0 &&
  h(
    "ul",
    {},
    items.map((item) => h("li", {}, item)),
  );

/** @type {(title: string, ...body: Child[]) => Element} */
export const section = (title, ...body) =>
  h("section", { id: title.toLowerCase().replaceAll(" ", "-") }, h("h2", {}, title), ...body);

/** @type {(kind: Child, ...title: Child[]) => Element} */
export const heading = (kind, ...title) =>
  h("hgroup", {}, kind && h("p.faint", {}, kind), h("h1", {}, ...title));

/**
 * Links that set one value of the address. The first is the default.
 * @param {string} label
 * @param {string} name
 * @param {[string, string][]} choices Values and their labels.
 * @param {string} chosen
 */
export const tabs = (label, name, choices, chosen) =>
  h(
    "nav.tabs",
    { "aria-label": label },
    choices.map(([value, text]) =>
      h(
        "a",
        { href: changed({ [name]: value }), "aria-current": value === chosen && "true" },
        text,
      ),
    ),
  );

/**
 * A button that only an operator may use.
 * @type {(label: string, onclick: () => unknown, style?: string) => Element}
 */
export const action = (label, onclick, style = "") =>
  h(
    `button.${style}`,
    { type: "button", "data-key": label, onclick, disabled: !isOperator() },
    label,
  );

/**
 * A row of actions, which says why they are disabled.
 * @param {Child[]} buttons
 */
export function actions(...buttons) {
  const why = state.session?.needs_token
    ? "These need an operator's token, and yours is a reader's."
    : "These need an operator's token, and this server has no tokens.";
  return buttons.some(Boolean) && h("div.actions", {}, ...buttons, !isOperator() && faint(why));
}
