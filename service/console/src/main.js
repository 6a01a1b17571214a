// Keeps the page in step with the server, and says so when it cannot.

import { address, go } from "./address.js";
import { get, messageOf, NoAnswer, Refusal } from "./api.js";
import { h, patch } from "./dom.js";
import { banners, forgetSession, header, signIn } from "./frame.js";
import { failure, route } from "./routes.js";
import { requests, state } from "./state.js";
import { sentence } from "./words.js";

/** @import {Overview, View} from "./types.js" */

/** With a refresh each half interval, what has stopped shows within two. */
const STALE_INTERVALS = 1.5;
const REFRESH_MS = { least: 500, most: 5000 };
const TICK_MS = 250;
/** Ages are redrawn once in so many ticks. */
const TICKS_TO_A_REDRAW = 4;

const [top, notices, main] = ["header", "#banners", "main"].map(
  (selector) => /** @type {HTMLElement} */ (document.querySelector(selector)),
);

/** @type {{view: View, id: string} | undefined} */
let shown;
let hasFailed = false;
let loads = 0;
let ticks = 0;
/** @type {ReturnType<typeof setTimeout> | undefined} */
let timer;

const intervalMs = () => Math.max(2 * REFRESH_MS.least, (state.overview?.interval_ns ?? 0) / 1e6);

function stalled() {
  const limit = STALE_INTERVALS * intervalMs();
  if (hasFailed || (state.overview && Date.now() - state.answeredAt > limit)) return "server";
  return (state.overview?.inspection_age_ns ?? 0) / 1e6 > limit ? "inspection" : undefined;
}

function drawFrame() {
  state.stalled = stalled();
  patch(top, header(route(address()).section));
  patch(notices, banners());
  main.classList.toggle("stale", state.stalled === "server");
}

function draw() {
  drawFrame();
  const view = shown?.id === route(address()).id ? shown.view : undefined;
  const body = view?.body() ?? [h("h1.faint", {}, "Loading…")];
  patch(main, [h("div", { "data-key": view && shown?.id }, ...body)]);
  document.title = view ? `${view.title} · Weir` : "Weir";
  view?.shown?.(main);
}

/** @param {unknown} error */
const isDenied = (error) => error instanceof Refusal && [401, 403].includes(error.status);

/** @returns {Promise<[Overview | undefined, View]>} */
async function fetchPage() {
  state.session ??= await get("session");
  if (!state.session?.name) return [undefined, signIn(state.session?.refusal ?? "")];
  const view = route(address())
    .open(address())
    .catch((error) => {
      if (error instanceof NoAnswer || isDenied(error)) throw error;
      if (!(error instanceof Refusal)) reportError(error);
      return failure(sentence(messageOf(error)));
    });
  return Promise.all([/** @type {Promise<Overview>} */ (get("overview")), view]);
}

async function load() {
  const [mine, began, { id }] = [++loads, Date.now(), route(address())];
  clearTimeout(timer);
  const result = await fetchPage().catch((/** @type {Error} */ error) => error);
  if (mine !== loads) return;
  if (isDenied(result)) return forgetSession();
  const [isNewPage, isFirst] = [shown?.id !== id, !shown];
  hasFailed = result instanceof Error;
  if (!(result instanceof Error)) {
    [state.overview, state.answeredAt, shown] = [result[0], Date.now(), { view: result[1], id }];
  }
  draw();
  if (isNewPage && !hasFailed) {
    if (!isFirst) main.focus({ preventScroll: true });
    scrollTo(0, history.state?.scrollY ?? 0);
  }
  if (state.session && !state.session.name) return;
  timer = setTimeout(load, began + Math.min(REFRESH_MS.most, intervalMs() / 2) - Date.now());
}

addEventListener("click", (event) => {
  if (!(event.target instanceof Element)) return;
  const href = event.target.closest("a")?.getAttribute("href");
  if (!href?.startsWith("?") || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(href);
});
addEventListener("popstate", load);
addEventListener("pagehide", () => history.replaceState({ scrollY }, ""));
// Another tab has signed in or out.
addEventListener("storage", forgetSession);
document.addEventListener("visibilitychange", () => document.hidden || load());
requests.addEventListener("refresh", load);
requests.addEventListener("redraw", draw);
setInterval(() => (++ticks % TICKS_TO_A_REDRAW ? drawFrame() : draw()), TICK_MS);
history.scrollRestoration = "manual";
load();
