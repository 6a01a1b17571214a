// The map's canvas: zooming, dragging, and what is under the pointer.

import { DOWN, palette } from "../palette.js";
import { enlarged, hot, LAYERS } from "./layers.js";
import { arrange, distance } from "./layout.js";

/** @import {Scene} from "./layers.js" */
/** @import {Box, Layout, Link} from "./layout.js" */
/** @typedef {{device: number, link?: Link}} Target */

const MAX_ZOOM = 200;

export class FabricCanvas {
  /**
   * @param {HTMLCanvasElement} canvas
   * @param {(place: {device: string, port?: string}) => void} onPick
   */
  constructor(canvas, onPick) {
    this.canvas = canvas;
    this.zoom = 1;
    this.shift = 0;
    this.frame = 0;
    this.palette = palette();
    /** @type {Scene | undefined} */
    this.scene = undefined;
    /** @type {Layout | undefined} */
    this.layout = undefined;
    let dragged = 0;
    canvas.addEventListener("wheel", (event) => {
      // Without Ctrl the page scrolls. A pinch on a touchpad comes with it.
      if (!event.ctrlKey) return;
      event.preventDefault();
      this.zoomBy(Math.exp(-event.deltaY / 200), event.offsetX);
    });
    canvas.addEventListener("pointerdown", () => {
      dragged = 0;
    });
    canvas.addEventListener("pointermove", (event) => {
      if (!event.buttons) return this.hover(this.at(event));
      dragged += Math.abs(event.movementX);
      this.moveBy(event.movementX);
    });
    canvas.addEventListener("keydown", ({ key }) => {
      this.moveBy(({ ArrowLeft: 0.2, ArrowRight: -0.2 }[key] ?? 0) * canvas.clientWidth);
    });
    canvas.addEventListener("click", (event) => {
      const target = this.at(event);
      if (!target || !this.scene || dragged >= 4) return;
      const port = target.link?.ends.find(([device]) => device === target.device)?.[1];
      onPick({ device: this.scene.fabric.devices[target.device].name, port });
    });
    new ResizeObserver(() => this.redraw()).observe(canvas);
  }

  /** @param {Scene} scene */
  show(scene) {
    if (scene === this.scene && palette() === this.palette) return;
    [this.scene, this.palette] = [scene, palette()];
    this.redraw();
  }

  /**
   * @param {number} factor
   * @param {number} x What stays in place.
   */
  zoomBy(factor, x = this.canvas.clientWidth / 2) {
    const zoom = Math.min(MAX_ZOOM, Math.max(1, this.zoom * factor));
    [this.shift, this.zoom] = [x - ((x - this.shift) * zoom) / this.zoom, zoom];
    this.redraw();
  }

  /** @param {number} pixels */
  moveBy(pixels) {
    this.shift += pixels;
    this.redraw();
  }

  /** Once a frame, however many events ask. */
  redraw() {
    cancelAnimationFrame(this.frame);
    this.frame = requestAnimationFrame(() => this.paint());
  }

  paint() {
    const { canvas, scene } = this;
    const { clientWidth: width, clientHeight: height } = canvas;
    const pen = canvas.getContext("2d");
    if (!pen || !scene || !canvas.isConnected) return;
    this.shift = Math.min(0, Math.max(width * (1 - this.zoom), this.shift));
    this.layout = arrange(scene.fabric, this.shift, width * this.zoom, height);
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "12px system-ui";
    pen.textBaseline = "middle";
    for (const layer of LAYERS) {
      pen.save();
      layer(pen, this.layout, scene);
      pen.restore();
    }
  }

  /**
   * Of several cables under the pointer, the worst, which is the one on top.
   * @param {MouseEvent} event
   * @returns {Target | undefined}
   */
  at({ offsetX: x, offsetY: y }) {
    if (!this.layout || !this.scene) return undefined;
    const { switches, nics, cables } = this.layout;
    const { scale } = this.scene;
    /** @param {Box} box */
    const isUnder = (box) =>
      Math.abs(x - box.x) <= box.width / 2 + 0.5 && Math.abs(y - box.y) <= box.height / 2 + 0.5;
    for (const [device, box] of switches) if (isUnder(box)) return { device };
    const near = cables
      .filter((cable) => distance(cable, { x, y }) < 4)
      .sort((a, b) => b.link.level - a.link.level);
    const notable = nics.filter((nic) => nic.link.level >= hot(scale));
    const found = notable.map(enlarged).find(isUnder) ?? nics.find(isUnder) ?? near[0];
    return found && { device: found.device, link: found.link };
  }

  /** @param {Target | undefined} under */
  hover(under) {
    if (!this.scene) return;
    const { fabric, scale } = this.scene;
    const { link } = under ?? {};
    const ends = link?.ends.map(([device, port]) => `${fabric.devices[device].name}:${port}`);
    const value =
      link?.level === DOWN ? "down" : link?.value == null ? "unknown" : scale.show(link.value);
    this.canvas.title = ends
      ? `${ends.join(" – ")}: ${value}`
      : under
        ? fabric.devices[under.device].name
        : "";
    this.canvas.style.cursor = under ? "pointer" : "";
  }
}
