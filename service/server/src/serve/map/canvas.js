// Draws the fabric: a row of switches for each tier, and under each leaf a cell for each NIC.

import { COLOURS, colour, DOWN, level } from "./model.js";

/** @import {Fabric, Link, View} from "./model.js" */
/** @typedef {{device: number, link?: Link}} Pick */
/** @typedef {Pick & {x: number, y: number, width: number, height: number}} Box */

const MARGIN = 24;
/** With more links than this in one colour, each is drawn fainter, so that their density shows. */
const CROWD = 150;

export class FabricCanvas {
  /**
   * @param {HTMLCanvasElement} canvas
   * @param {(pick: Pick | undefined) => void} onPick
   */
  constructor(canvas, onPick) {
    this.canvas = canvas;
    this.zoom = 1;
    this.shift = 0;
    /** @type {Box[]} */
    this.boxes = [];
    /** @type {() => void} */
    this.redraw = () => {};
    let dragged = 0;
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      const zoom = Math.min(200, Math.max(1, this.zoom * Math.exp(-event.deltaY / 400)));
      this.move(event.offsetX - ((event.offsetX - this.shift) * zoom) / this.zoom, zoom);
    });
    canvas.addEventListener("pointerdown", () => {
      dragged = 0;
    });
    canvas.addEventListener("pointermove", (event) => {
      if (event.buttons) {
        dragged += Math.abs(event.movementX);
        this.move(this.shift + event.movementX, this.zoom);
      }
    });
    canvas.addEventListener("click", (event) => dragged < 4 && onPick(this.at(event)));
    new ResizeObserver(() => this.redraw()).observe(canvas);
  }

  /**
   * @param {number} shift
   * @param {number} zoom
   */
  move(shift, zoom) {
    this.zoom = zoom;
    this.shift = Math.min(0, Math.max(this.canvas.clientWidth * (1 - zoom), shift));
    this.redraw();
  }

  /** @param {MouseEvent} event */
  at({ offsetX: x, offsetY: y }) {
    return this.boxes.find((box) => Math.abs(x - box.x) <= box.width / 2 + 1 && Math.abs(y - box.y) <= box.height / 2 + 1);
  }

  /**
   * @param {Fabric} fabric
   * @param {View} view
   * @param {number | undefined} chosen A device whose links stand out.
   */
  show(fabric, view, chosen) {
    this.redraw = () => {
      const { canvas } = this;
      const pen = canvas.getContext("2d");
      if (!pen) return;
      canvas.width = canvas.clientWidth * devicePixelRatio;
      canvas.height = canvas.clientHeight * devicePixelRatio;
      pen.scale(devicePixelRatio, devicePixelRatio);
      const switches = this.placeSwitches(fabric, pen);
      const nics = this.placeNics(fabric, switches);
      this.boxes = [...switches.values(), ...nics];
      drawLinks(pen, fabric, view, switches, chosen);
      for (const box of nics) {
        const isOther = chosen !== undefined && !box.link?.ends.some(([device]) => device === chosen);
        pen.globalAlpha = isOther ? 0.35 : 1;
        fill(pen, box, box.link ? colour(level(box.link, view)) : DOWN);
      }
      pen.globalAlpha = 1;
      for (const box of switches.values()) drawSwitch(pen, box, fabric, box.device === chosen);
    };
    this.redraw();
  }

  /**
   * Sites stand side by side, each as wide as its longest row needs.
   * @param {Fabric} fabric
   * @param {CanvasRenderingContext2D} pen
   */
  placeSwitches({ devices }, pen) {
    const switches = [...devices.keys()].filter((device) => devices[device].tier > 0);
    const sites = [...Map.groupBy(switches, (device) => devices[device].site ?? "")].map(([name, all]) => {
      const rows = Map.groupBy(all, (device) => devices[device].tier);
      return { name, rows, weight: Math.max(...[...rows.values()].map((row) => row.length)) };
    });
    const top = Math.max(1, ...switches.map((device) => devices[device].tier));
    const whole = this.canvas.clientWidth * this.zoom - MARGIN * (sites.length + 1);
    const unit = whole / sites.reduce((sum, site) => sum + site.weight, 0);
    const rowHeight = (0.66 * this.canvas.clientHeight - 90) / Math.max(1, top - 1);
    /** @type {Map<number, Box>} */
    const boxes = new Map();
    let left = this.shift + MARGIN;
    for (const { name, rows, weight } of sites) {
      pen.fillStyle = "#93a0b1";
      pen.font = "12px system-ui";
      if (name) pen.fillText(`Site ${name}`, Math.max(left, 14), 20, unit * weight);
      for (const [tier, row] of rows) {
        const pitch = (unit * weight) / row.length;
        const width = Math.min(130, Math.max(1.5, 0.84 * pitch));
        row.forEach((device, place) => {
          boxes.set(device, { device, x: left + pitch * (place + 0.5), y: 90 + (top - tier) * rowHeight, width, height: 22 });
        });
      }
      left += unit * weight + MARGIN;
    }
    return boxes;
  }

  /**
   * @param {Fabric} fabric
   * @param {Map<number, Box>} switches
   */
  placeNics({ links }, switches) {
    /** @param {Link} link */
    const leafOf = (link) => link.ends.map(([device]) => switches.get(device)).filter((box) => box !== undefined);
    const byLeaf = Map.groupBy(links.filter((link) => leafOf(link).length === 1), (link) => leafOf(link)[0]);
    return [...byLeaf].flatMap(([leaf, below]) => {
      const columns = Math.max(1, Math.min(8, Math.floor(leaf.width / 16)));
      const width = leaf.width / columns;
      const room = this.canvas.clientHeight - leaf.y - 50;
      const height = Math.min(16, room / Math.ceil(below.length / columns));
      return below.map((link, place) => ({
        device: leaf.device,
        link,
        x: leaf.x - leaf.width / 2 + width * ((place % columns) + 0.5),
        y: leaf.y + 17 + height * (Math.floor(place / columns) + 0.5),
        width: width - (columns > 1 ? 2 : 0),
        height: height - Math.min(2, height / 4),
      }));
    });
  }
}

/**
 * The worst go on top.
 * @param {CanvasRenderingContext2D} pen
 * @param {Fabric} fabric
 * @param {View} view
 * @param {Map<number, Box>} switches
 * @param {number | undefined} chosen
 */
function drawLinks(pen, fabric, view, switches, chosen) {
  const between = fabric.links.filter((link) => link.ends.every(([device]) => switches.has(device)));
  const own = between.filter((link) => link.ends.some(([device]) => device === chosen));
  const byLevel = Map.groupBy(own.length ? own : between, (link) => level(link, view));
  for (const [place, links] of [...byLevel].sort(([a], [b]) => a - b)) {
    pen.strokeStyle = colour(place);
    pen.globalAlpha = Math.max(0.03, Math.min(1, (CROWD * (1 + Math.max(0, place))) / 2 / links.length));
    pen.lineWidth = place >= COLOURS.length - 2 && links.length < CROWD ? 2 : 1.2;
    pen.setLineDash(place === COLOURS.length ? [5, 4] : []);
    for (const link of links) {
      const [a, b] = link.ends.map(([device]) => switches.get(device));
      if (!a || !b) continue;
      // Within a tier, as between sites, a link arches over the row.
      const arch = a.y === b.y ? 110 : 0;
      pen.beginPath();
      pen.moveTo(a.x, a.y + (a.y < b.y ? 11 : -11));
      pen.quadraticCurveTo((a.x + b.x) / 2, (a.y + b.y) / 2 - arch, b.x, b.y + (b.y < a.y ? 11 : -11));
      pen.stroke();
    }
  }
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {Box} box
 * @param {Fabric} fabric
 * @param {boolean} isChosen
 */
function drawSwitch(pen, box, { devices }, isChosen) {
  const { name, error } = devices[box.device];
  fill(pen, box, isChosen ? "#ffffff" : error ? DOWN : "#aab6c5");
  pen.font = "12px system-ui";
  pen.textAlign = "center";
  if (pen.measureText(name).width < 1.3 * box.width - 4) {
    pen.fillStyle = "#11161d";
    pen.fillText(name, box.x, box.y + 4, box.width - 4);
  } else if (isChosen) {
    pen.fillText(name, Math.max(box.x, 50), box.y - 16, 300);
  }
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {Box} box
 * @param {string} style
 */
function fill(pen, { x, y, width, height }, style) {
  pen.fillStyle = style;
  pen.fillRect(x - width / 2, y - height / 2, width, height);
}
