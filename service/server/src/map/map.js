// The fabric map: fetches, and keeps the canvas, the legend and the panel in step.

import { FabricCanvas } from "./canvas.js";
import { COLOURS, DOWN, fetchJson, UNKNOWN, VIEWS } from "./model.js";
import { describe, element, swatch } from "./panel.js";

/** @import {Fabric, View} from "./model.js" */
/** @import {Pick} from "./canvas.js" */

const REFRESH_MS = 5000;

/** @param {string} id */
const part = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @param {string} id */
const typed = (id) => /** @type {HTMLInputElement} */ (part(id)).value.trim();

/** @type {Fabric | undefined} */
let fabric;
/** @type {Pick | undefined} */
let pick;
let view = VIEWS[0];
let renderings = 0;
const canvas = new FabricCanvas(/** @type {HTMLCanvasElement} */ (part("map")), choose);
const buttons = VIEWS.map((offered) =>
  Object.assign(element("button", "", offered.label), { onclick: () => colourBy(offered) }),
);

/** @param {Pick | undefined} next */
function choose(next) {
  pick = next;
  if (pick) canvas.reveal(pick.device);
  part("panel").scrollTop = 0;
  render();
}

/** @param {View} next */
function colourBy(next) {
  view = next;
  for (const [place, button] of buttons.entries()) button.ariaPressed = `${VIEWS[place] === view}`;
  const labels = [
    `under ${view.show(view.steps[0])}`,
    ...view.steps.map((step) => `${view.show(step)}+`),
    "down",
    "unknown",
  ];
  const keys = [...COLOURS, DOWN, UNKNOWN].map((shade, place) =>
    element("span", "", swatch(shade), labels[place]),
  );
  part("legend").replaceChildren(...keys);
  render();
}

async function render() {
  if (!fabric) return;
  canvas.show({ fabric, view, pick });
  const rendering = ++renderings;
  const contents = await describe(fabric, view, pick, choose);
  if (rendering !== renderings) return;
  // A refresh must not throw a keyboard's user back to the top of the page.
  const panel = part("panel");
  const focused = [...panel.children].findIndex((child) => child.matches(":focus"));
  panel.replaceChildren(...contents);
  /** @type {HTMLElement | undefined} */ (panel.children[focused])?.focus({ preventScroll: true });
}

async function refresh() {
  const status = part("status");
  try {
    const fresh = /** @type {Fabric} */ (await fetchJson("map"));
    // A pick is by place in the list, which a reload of the topology can change.
    if (fresh.devices.some((device, place) => device.name !== fabric?.devices[place]?.name))
      pick = undefined;
    if (pick && !fresh.devices[pick.device]) pick = undefined;
    fabric = fresh;
    part("login").hidden = true;
    part("map").classList.remove("stale");
    status.textContent = `${fresh.checked} of ${fresh.expected} devices read at ${new Date(fresh.time).toLocaleTimeString()}`;
    status.className = fresh.checked < fresh.expected ? "alert" : "";
  } catch (error) {
    part("login").hidden = !(error instanceof Error && [401, 403].includes(Number(error.cause)));
    status.textContent = `${fabric ? "This map is out of date. " : ""}${error}`;
    part("map").classList.add("stale");
    status.className = "alert";
  }
  await render();
}

part("login").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", typed("token"));
  refresh();
});
part("search").addEventListener("input", () => {
  const wanted = typed("search").toLowerCase();
  const names = fabric?.devices.map(({ name }) => name.toLowerCase()) ?? [];
  // The whole name comes first, or leaf10 could hide leaf1.
  const device = names.includes(wanted)
    ? names.indexOf(wanted)
    : names.findIndex((name) => name.includes(wanted));
  choose(wanted && device >= 0 ? { device } : undefined);
});
part("views").append(...buttons);
colourBy(view);
for (;;) {
  await refresh();
  await new Promise((wake) => setTimeout(wake, REFRESH_MS));
}
