// What every page may know, and how it asks for a new look.

/** @import {Overview, Session} from "./types.js" */

export const state = {
  /** @type {Session | undefined} */
  session: undefined,
  /** @type {Overview | undefined} */
  overview: undefined,
  /** When the overview came, by the browser's clock. */
  answeredAt: 0,
  /**
   * What has stopped, if anything has.
   * @type {"server" | "inspection" | undefined}
   */
  stalled: undefined,
};

export const requests = new EventTarget();

/** Asks the server again. */
export const refresh = () => requests.dispatchEvent(new Event("refresh"));

/** Draws again what is known. */
export const redraw = () => requests.dispatchEvent(new Event("redraw"));

/** By the server's clock, since the browser's may be wrong. */
export const now = () =>
  state.overview ? Date.parse(state.overview.time) + Date.now() - state.answeredAt : Date.now();

export const isOperator = () => state.session?.role === "operator";
