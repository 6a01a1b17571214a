// What is around every page: the header, the notices of age and of a freeze, and signing in.

import { address, go } from "./address.js";
import { queryString, setToken, token } from "./api.js";
import { field } from "./dialog.js";
import { h, submitted } from "./dom.js";
import { health } from "./health.js";
import { age, heading, link } from "./parts.js";
import { refresh, state } from "./state.js";
import { ago, sentence } from "./words.js";

/** @import {Child, View} from "./types.js" */

const SECTIONS = [
  "Overview",
  "Map",
  "Alarms",
  "Devices",
  "Links",
  "Jobs",
  "Changes",
  "Loops",
  "Reports",
];

/**
 * @param {string} current The section that the page belongs to.
 * @returns {Child[]}
 */
export function header(current) {
  const { session } = state;
  const brand = h("a.brand", { href: "?" }, "Weir");
  if (!session?.name) return [brand];
  const entry = (/** @type {string} */ label) => {
    const page = label.toLowerCase();
    return h(
      "a",
      { href: queryString({ page }), "aria-current": page === current && "page" },
      label,
    );
  };
  const { tone, words } = health();
  const search = h("input", {
    type: "search",
    name: "search",
    required: true,
    "aria-label": "Search",
    placeholder: "Device, port, address, job or id",
    value: address().get("search"),
  });
  return [
    brand,
    h(`a.health.${tone}`, { href: "?" }, words),
    h("form", { role: "search", onsubmit: submitted((values) => go(queryString(values))) }, search),
    session.needs_token &&
      h(
        "span.user",
        {},
        h("span.faint", {}, `${session.name}, ${session.role}`),
        h("button", { type: "button", onclick: signOut }, "Sign out"),
      ),
    h("nav", { "aria-label": "Sections" }, SECTIONS.map(entry)),
  ];
}

/** @returns {Child[]} */
export function banners() {
  const { stalled } = state;
  const { frozen, inspection_age_ns } = state.overview ?? {};
  /** @type {(key: string, tone: string, ...text: Child[]) => Element} */
  const banner = (key, tone, ...text) => h(`p.notice.${tone}`, { "data-key": key }, ...text);
  /** @param {string} text Only this is read out, since the age after it changes each second. */
  const alert = (text) => h("strong", { role: "alert" }, text);
  return [
    stalled === "server" &&
      banner(
        "server",
        "critical",
        alert("The server is not answering."),
        state.overview && ` Everything here is ${age(0)} old.`,
      ),
    stalled === "inspection" &&
      banner(
        "inspection",
        "critical",
        alert("The server has stopped inspecting."),
        ` The alarms are ${age(inspection_age_ns ?? 0)} old.`,
      ),
    frozen &&
      banner(
        "frozen",
        "warning",
        link({ page: "changes" }, "Changes are frozen"),
        `, by ${frozen.actor} ${ago(frozen.time)}${frozen.reason ? `: ${frozen.reason}` : "."}`,
      ),
  ];
}

function signOut() {
  setToken(undefined);
  forgetSession();
}

export function forgetSession() {
  state.session = undefined;
  refresh();
}

/**
 * @param {string} refusal
 * @returns {View}
 */
export function signIn(refusal) {
  const { needs_token } = state.session ?? {};
  const problem = token() || !needs_token ? sentence(`That was refused: ${refusal}`) : "";
  // A token that was refused is of no use to keep.
  setToken(undefined);
  const onsubmit = submitted((values) => {
    setToken(values.token.trim());
    forgetSession();
  });
  const form = () =>
    h(
      "form.sign-in",
      { onsubmit },
      heading("", "Sign in"),
      needs_token &&
        field("Token", "token", {
          type: "password",
          required: true,
          pattern: "[ -~]+",
          autocomplete: "current-password",
        }),
      h("p.critical", { role: "alert" }, problem),
      needs_token && h("button.primary", {}, "Sign in"),
      h(
        "p.faint",
        {},
        "Whoever runs the server makes tokens with ",
        h("code", {}, "weir tokens issue"),
        ". This browser keeps yours for 12 hours, or until you sign out.",
      ),
    );
  return { title: "Sign in", body: () => [form()] };
}
