// The fabric map: fetches, and keeps the canvas, the legend and the panel in step.

import { FabricCanvas } from "./canvas.js";
import { COLOURS, DOWN, fetchJson, UNKNOWN, VIEWS } from "./model.js";
import { describe, element, swatch } from "./panel.js";

/** @import {Fabric} from "./model.js" */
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

/** @param {Pick | undefined} next */
function choose(next) {
  pick = next;
  render();
}

async function render() {
  const buttons = VIEWS.map((offered) => {
    const onclick = () => {
      view = offered;
      render();
    };
    return Object.assign(element("button", "", offered.label), { onclick, ariaPressed: `${offered === view}` });
  });
  const labels = [`under ${view.show(view.steps[0])}`, ...view.steps.map((step) => `${view.show(step)}+`), "down", "unknown"];
  const keys = [...COLOURS, DOWN, UNKNOWN].map((shade, place) => element("span", "", swatch(shade), labels[place]));
  part("views").replaceChildren(...buttons);
  part("legend").replaceChildren(...keys);
  if (!fabric) return;
  canvas.show(fabric, view, pick?.device);
  const rendering = ++renderings;
  const panel = await describe(fabric, view, pick, choose);
  if (rendering === renderings) part("panel").replaceChildren(...panel);
}

async function refresh() {
  const status = part("status");
  try {
    const fresh = /** @type {Fabric} */ (await fetchJson("map"));
    // A pick is by place in the list, which a reload of the topology can change.
    if (fresh.devices.some((device, place) => device.name !== fabric?.devices[place]?.name)) pick = undefined;
    if (pick && !fresh.devices[pick.device]) pick = undefined;
    fabric = fresh;
    part("login").hidden = true;
    status.textContent = `${fresh.checked} of ${fresh.expected} devices read at ${new Date(fresh.time).toLocaleTimeString()}`;
    status.className = fresh.checked < fresh.expected ? "alert" : "";
  } catch (error) {
    part("login").hidden = !(error instanceof Error && [401, 403].includes(Number(error.cause)));
    status.textContent = `${fabric ? "This map is out of date. " : ""}${error}`;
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
  const device = fabric?.devices.findIndex(({ name }) => name.toLowerCase().includes(wanted)) ?? -1;
  choose(wanted && device >= 0 ? { device } : undefined);
});
for (;;) {
  await refresh();
  await new Promise((wake) => setTimeout(wake, REFRESH_MS));
}
