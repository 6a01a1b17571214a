// The fabric map, and under it the same links as a list.

import { go } from "../address.js";
import { get, queryString } from "../api.js";
import { LINKS } from "../columns.js";
import { h } from "../dom.js";
import { levelOf, SCALES } from "../figures.js";
import { fetchList } from "../list.js";
import { FabricCanvas } from "../map/canvas.js";
import { colour, DOWN } from "../palette.js";
import { heading, link, section, tabs } from "../parts.js";

/** @import {Scale} from "../figures.js" */
/** @import {Scene} from "../map/layers.js" */
/** @import {MapAnswer, MapLayout, Page} from "../types.js" */

/** @type {{id: string, layout: MapLayout} | undefined} */
let known;
/** @type {FabricCanvas | undefined} */
let canvas;

/** @type {Page} */
export async function map(address) {
  const scale = SCALES.find(({ name }) => name === address.get("figure")) ?? SCALES[0];
  const [only, earlier] = [{ device: address.get("device"), job: address.get("job") }, known];
  const preview = { rows: 10, all: only.device || only.job ? only : { page: "links" } };
  const [answer, worst] = await Promise.all([
    /** @type {Promise<MapAnswer>} */ (
      get("map", { ...only, figure: scale.name, layout: earlier?.id })
    ),
    fetchList(
      "lists/links",
      { ...only, sort: scale.name, descending: true },
      { ...LINKS, preview },
    ),
  ]);
  const layout = /** @type {MapLayout} */ (answer.layout ?? earlier?.layout);
  known = { id: answer.layout_id, layout };
  const [scene, subject] = [
    sceneOf(layout, answer, scale),
    only.device ?? (only.job && `job ${only.job}`),
  ];
  /** @type {(label: string, factor: number) => Element} */
  const zoom = (label, factor) =>
    h("button", { type: "button", onclick: () => canvas?.zoomBy(factor) }, label);
  const drawing = () => [
    h(
      "div.controls",
      {},
      tabs(
        "Shade links by",
        "figure",
        SCALES.map(({ name, label }) => [name, label]),
        scale.name,
      ),
      zoom("Zoom in", 2),
      zoom("Zoom out", 0.5),
    ),
    h("canvas", {
      "data-keep": true,
      tabindex: 0,
      role: "img",
      "aria-label": "The fabric. The list below has its worst links.",
    }),
    legend(scale),
  ];
  return {
    title: "Map",
    body: () => [
      heading(
        subject && link({ page: "map" }, "The whole fabric"),
        subject ? `Map, with ${subject}` : "Map",
      ),
      layout.links.length > 0 && drawing(),
      section(
        `Worst by ${scale.label.replace(/^[A-Z](?=[a-z])/, (letter) => letter.toLowerCase())}`,
        worst.draw(),
      ),
    ],
    shown(main) {
      const element = main.querySelector("canvas");
      if (element && canvas?.canvas !== element)
        canvas = new FabricCanvas(element, (place) => go(queryString(place)));
      canvas?.show(scene);
    },
  };
}

/** @type {(layout: MapLayout, answer: MapAnswer, scale: Scale) => Scene} */
function sceneOf(layout, answer, scale) {
  const [down, unread, picked] = [answer.down, answer.unread, answer.chosen].map(
    (places) => new Set(places),
  );
  const devices = layout.devices.map(([name, site, tier], place) => ({
    name,
    site,
    tier,
    isUnread: unread.has(place),
  }));
  const links = layout.links.map((ends, place) => ({
    ends,
    value: answer.values[place],
    level: down.has(place) ? DOWN : levelOf(answer.values[place], scale),
    isPicked: ends.some(([device]) => picked.has(device)),
  }));
  return { fabric: { devices, links }, scale, picked, alarms: answer.alarms };
}

/** @param {Scale} scale */
function legend(scale) {
  const { steps, show } = scale;
  const labels = [
    "unknown",
    `under ${show(steps[0])}`,
    ...steps.map((step) => `from ${show(step)}`),
  ];
  /** @type {(label: string, level: number) => Element} */
  const key = (label, level) =>
    h(
      "span",
      {},
      h(
        "svg",
        { width: 16, height: 12, "aria-hidden": "true" },
        h("path", { d: "M0 1h12v11h-12z", fill: colour(level, scale) }),
      ),
      label,
    );
  return h(
    "p.legend",
    {},
    labels.map((label, place) => key(label, place - 1)),
    key("down (dashed)", DOWN),
    h(
      "span.faint",
      {},
      "A link is shaded by its worse end. ! marks an alarm, and an amber switch is not answering.",
    ),
  );
}
