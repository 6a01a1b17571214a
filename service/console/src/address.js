// A view is its address's query string, so that Back, reload and links all work.

import { queryString } from "./api.js";
import { refresh } from "./state.js";

/** @import {Query} from "./api.js" */

export const address = () => new URLSearchParams(location.search);

/**
 * The present view's address, with some values changed.
 * @param {Query} changes
 */
export const changed = (changes) => queryString({ ...Object.fromEntries(address()), ...changes });

/**
 * @param {string} href
 * @param {"pushState" | "replaceState"} [how]
 */
export function go(href, how = "pushState") {
  history.replaceState({ scrollY }, "");
  history[how](null, "", href);
  refresh();
}
