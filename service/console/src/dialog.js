// Asks before anything is done, and shows the server's refusal in place.

import { messageOf } from "./api.js";
import { h, submitted } from "./dom.js";
import { refresh } from "./state.js";
import { sentence } from "./words.js";

/** @import {Child} from "./types.js" */

/**
 * @param {object} question
 * @param {string} question.title
 * @param {Child} [question.text]
 * @param {Child[]} [question.fields]
 * @param {string} question.confirm
 * @param {boolean} [question.writes] It changes devices, so Cancel has the focus and a stray Enter does nothing.
 * @param {(values: Record<string, string>) => Promise<unknown>} question.act If it gives a string, the dialog stays and shows it.
 */
export function ask({ title, text, fields = [], confirm, writes, act }) {
  const dialog = document.createElement("dialog");
  const [problem, button] = [h("p.critical", { role: "alert" }), h("button.primary", {}, confirm)];
  const onsubmit = submitted(async (values) => {
    button.toggleAttribute("disabled", true);
    const outcome = await act(values).catch(messageOf);
    button.toggleAttribute("disabled", false);
    if (typeof outcome === "string") problem.textContent = sentence(outcome);
    else dialog.close();
    refresh();
  });
  const cancel = h(
    "button",
    { type: "button", autofocus: writes, onclick: () => dialog.close() },
    "Cancel",
  );
  const body = [h("h2", {}, title), typeof text === "string" ? h("p", {}, text) : text, ...fields];
  dialog.append(h("form", { onsubmit }, ...body, problem, h("div.actions", {}, cancel, button)));
  dialog.ariaLabel = title;
  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
}

/** @type {(label: string, name: string, attributes?: Record<string, unknown>) => Element} */
export const field = (label, name, attributes = {}) =>
  h("label", {}, label, h("input", { name, autocomplete: "off", ...attributes }));

/** @type {(label: string, name: string) => Element} */
export const checkbox = (label, name) =>
  h("label.check", {}, h("input", { type: "checkbox", name, value: "true" }), label);

/** @type {(label: string, name: string, options: [string | number, string][]) => Element} */
export const choice = (label, name, options) =>
  h(
    "label",
    {},
    label,
    h(
      "select",
      { name },
      options.map(([value, text]) => h("option", { value }, text)),
    ),
  );

/**
 * Text that can be typed, or taken from a file.
 * @type {(label: string, name: string, required: boolean) => Child}
 */
export function fileText(label, name, required) {
  const text = /** @type {HTMLTextAreaElement} */ (
    h("textarea", { name, required, rows: 5, spellcheck: "false" })
  );
  const onchange = async (/** @type {{target: HTMLInputElement}} */ { target }) => {
    text.value = (await target.files?.[0]?.text()) ?? "";
  };
  return [
    h("label", {}, label, text),
    h("label", {}, "Or take it from a file", h("input", { type: "file", onchange })),
  ];
}

/** @param {string | undefined} seconds */
export const nanoseconds = (seconds) => Math.round(Number(seconds) * 1e9) || undefined;

/** @type {[number, string][]} */
export const LENGTHS = [
  [3600, "1 hour"],
  [4 * 3600, "4 hours"],
  [86_400, "1 day"],
  [7 * 86_400, "7 days"],
];
