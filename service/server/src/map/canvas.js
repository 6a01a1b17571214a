// Draws the fabric: a row of switches for each tier, and under each leaf a cell for each NIC.

import { alarmColour, COLOURS, colour, DOWN, level, portName, reading } from "./model.js";

/** @import {Fabric, Link, View} from "./model.js" */
/** @typedef {CanvasRenderingContext2D} Pen */
/** @typedef {{x: number, y: number}} Point */
/** @typedef {Point & {width: number, height: number}} Box Given by its centre. */
/** @typedef {{device: number, link?: Link, job?: {label: string, hosts: Set<number>}}} Pick */
/** @typedef {{device: number, link: Link, from: Point, to: Point, arch: number}} Cable */
/**
 * @typedef {object} Layout
 * @property {(Box & {name: string})[]} sites
 * @property {Map<number, Box>} switches
 * @property {(Box & {device: number, host: number, link: Link})[]} nics
 * @property {Cable[]} cables
 */
/** @typedef {{fabric: Fabric, view: View, pick: Pick | undefined}} Scene */

const MARGIN = 14;
const SWITCH_HEIGHT = 22;
const ARCH = 60;
const BADGE_RADIUS = 8;
/** More would hide the fabric. */
const BADGES = 100;
const NIC = { width: 64, height: 20, least: 7 };
/** With more than this many in one colour, links are drawn fainter, so that their density shows. */
const CROWD = 100;
/** From this level up, a link or a NIC is made to stand out. */
const HOT = COLOURS.length - 2;
const [DARK, SITE, FAINT, SWITCH, BRIGHT] = ["#11161d", "#161d27", "#93a0b1", "#aab6c5", "#ffffff"];

export class FabricCanvas {
  /**
   * @param {HTMLCanvasElement} canvas
   * @param {(pick: Pick | undefined) => void} onPick
   */
  constructor(canvas, onPick) {
    this.canvas = canvas;
    this.zoom = 1;
    this.shift = 0;
    this.frame = 0;
    /** @type {Scene | undefined} */
    this.scene = undefined;
    /** @type {Layout | undefined} */
    this.layout = undefined;
    let dragged = 0;
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      const zoom = Math.min(200, Math.max(1, this.zoom * Math.exp(-event.deltaY / 400)));
      this.shift = event.offsetX - ((event.offsetX - this.shift) * zoom) / this.zoom - event.deltaX;
      this.zoom = zoom;
      this.redraw();
    });
    canvas.addEventListener("pointerdown", () => {
      dragged = 0;
    });
    canvas.addEventListener("pointermove", (event) => {
      if (!event.buttons) return this.hover(this.at(event));
      dragged += Math.abs(event.movementX);
      this.shift += event.movementX;
      this.redraw();
    });
    canvas.addEventListener("click", (event) => dragged < 4 && onPick(this.at(event)));
    new ResizeObserver(() => this.redraw()).observe(canvas);
  }

  /** @param {Scene} scene */
  show(scene) {
    this.scene = scene;
    this.redraw();
  }

  /**
   * Brings a switch, or a host's first NIC, to the middle.
   * @param {number} device
   */
  reveal(device) {
    const box =
      this.layout?.switches.get(device) ?? this.layout?.nics.find(({ host }) => host === device);
    if (!box || (box.x > 0 && box.x < this.canvas.clientWidth)) return;
    this.shift += this.canvas.clientWidth / 2 - box.x;
    this.paint();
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
    if (!pen || !scene) return;
    this.shift = Math.min(0, Math.max(width * (1 - this.zoom), this.shift));
    this.layout = arrange(scene.fabric, this.shift, width * this.zoom, height);
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "12px system-ui";
    pen.textBaseline = "middle";
    for (const layer of [drawSites, drawCables, drawNics, drawSwitches, drawTags, drawAlarms]) {
      pen.save();
      layer(pen, this.layout, scene);
      pen.restore();
    }
  }

  /**
   * Of several cables under the pointer, the worst, which is the one on top.
   * @param {MouseEvent} event
   * @returns {Pick | undefined}
   */
  at({ offsetX: x, offsetY: y }) {
    if (!this.layout || !this.scene) return undefined;
    const { switches, nics, cables } = this.layout;
    const { view, pick } = this.scene;
    /** @param {Box} box */
    const isUnder = (box) =>
      Math.abs(x - box.x) <= box.width / 2 + 0.5 && Math.abs(y - box.y) <= box.height / 2 + 0.5;
    for (const [device, box] of switches) if (isUnder(box)) return { device };
    /** @param {Cable} cable */
    const rank = ({ link }) => level(link, view) + (isPicked(link, pick) ? 100 : 0);
    const near = cables
      .filter((cable) => distance(cable, { x, y }) < 4)
      .sort((a, b) => rank(b) - rank(a));
    const hot = nics.filter((nic) => level(nic.link, view) >= HOT);
    const found = hot.map(enlarged).find(isUnder) ?? nics.find(isUnder) ?? near[0];
    return found && { device: found.device, link: found.link };
  }

  /** @param {Pick | undefined} under */
  hover(under) {
    if (!this.scene) return;
    const { fabric, view } = this.scene;
    const ends = under?.link?.ends.map((end) => portName(fabric, end));
    const name = under ? fabric.devices[under.device].name : "";
    this.canvas.title = under?.link ? `${ends?.join(" – ")}: ${reading(under.link, view)}` : name;
    this.canvas.style.cursor = under ? "pointer" : "";
  }
}

/**
 * Sites stand side by side, each as wide as its longest row needs.
 * @param {Fabric} fabric
 * @param {number} left
 * @param {number} width
 * @param {number} height
 * @returns {Layout}
 */
function arrange({ devices, links }, left, width, height) {
  /** @param {Link} link */
  const switchEnds = (link) =>
    link.ends.map(([device]) => device).filter((device) => devices[device].tier > 0);
  const all = [...devices.keys()].filter((device) => devices[device].tier > 0);
  const sites = [...Map.groupBy(all, (device) => devices[device].site ?? "")].map(
    ([name, members]) => {
      const rows = Map.groupBy(members, (device) => devices[device].tier);
      return { name, rows, weight: Math.max(...[...rows.values()].map((row) => row.length)) };
    },
  );
  const bySwitchEnds = Map.groupBy(links, (link) => switchEnds(link).length);
  const hostLinks = Map.groupBy(bySwitchEnds.get(1) ?? [], (link) => switchEnds(link)[0]);
  const unit =
    (width - MARGIN * (3 * sites.length + 1)) / sites.reduce((sum, site) => sum + site.weight, 0);
  const mostNics = Math.max(0, ...[...hostLinks.values()].map((below) => below.length));
  const bottom = height - MARGIN - 6;
  const [topY, leafY] = [
    ARCH + 36,
    bottom - Math.min(0.36 * height, mostNics * NIC.height) - SWITCH_HEIGHT,
  ];
  const tiers = Math.max(2, ...all.map((device) => devices[device].tier));

  /** @type {Layout} */
  const layout = { sites: [], switches: new Map(), nics: [], cables: [] };
  let edge = left + 2 * MARGIN;
  for (const { name, rows, weight } of sites) {
    const span = unit * weight;
    layout.sites.push({
      name,
      x: edge + span / 2,
      y: height / 2,
      width: span + 2 * MARGIN,
      height: height - MARGIN,
    });
    for (const [tier, row] of rows) {
      const [pitch, y] = [span / row.length, leafY - ((leafY - topY) * (tier - 1)) / (tiers - 1)];
      const size = { width: Math.min(160, Math.max(1, 0.84 * pitch)), height: SWITCH_HEIGHT };
      for (const [place, device] of row.entries()) {
        layout.switches.set(device, { x: edge + pitch * (place + 0.5), y, ...size });
      }
    }
    edge += span + 3 * MARGIN;
  }
  for (const [device, leaf] of layout.switches) {
    const below = hostLinks.get(device) ?? [];
    const top = leaf.y + SWITCH_HEIGHT / 2 + 5;
    // More columns only once one would be too tall to read.
    const wanted = Math.ceil((below.length * NIC.height) / (bottom - top));
    const columns = Math.max(1, Math.min(wanted, Math.floor(leaf.width / NIC.height)));
    const [across, down] = [
      leaf.width / columns,
      Math.min(NIC.height, (bottom - top) / Math.ceil(below.length / columns)),
    ];
    for (const [place, link] of below.entries()) {
      layout.nics.push({
        device,
        link,
        host: link.ends[Number(link.ends[0][0] === device)][0],
        x: leaf.x - leaf.width / 2 + across * ((place % columns) + 0.5),
        y: top + down * (Math.floor(place / columns) + 0.5),
        width: across - (columns > 1 ? 2 : 0),
        height: down - Math.min(2, down / 4),
      });
    }
  }
  for (const link of bySwitchEnds.get(2) ?? []) {
    const [a, b] = link.ends.map(([device]) => /** @type {Box} */ (layout.switches.get(device)));
    /** @type {(box: Box, other: Box) => Point} */
    const socket = (box, other) => ({
      x: box.x,
      y: box.y + ((box.y < other.y ? 1 : -1) * box.height) / 2,
    });
    // Within a tier, as between sites, a link arches over the row.
    const arch = a.y === b.y ? Math.min(ARCH, 20 + Math.abs(a.x - b.x) / 4) : 0;
    layout.cables.push({
      device: link.ends[0][0],
      link,
      from: socket(a, b),
      to: socket(b, a),
      arch,
    });
  }
  return layout;
}

/**
 * @param {Cable} cable
 * @param {Point} point
 */
function distance({ from, to, arch }, { x, y }) {
  const [dx, dy] = [to.x - from.x, to.y - from.y];
  const along = Math.min(
    1,
    Math.max(0, ((x - from.x) * dx + (y - from.y) * dy) / (dx * dx + dy * dy)),
  );
  return Math.hypot(
    from.x + along * dx - x,
    from.y + along * dy - 4 * arch * along * (1 - along) - y,
  );
}

/**
 * Whether it is the picked link, or a link of the picked device or job. Each refresh brings new objects.
 * @param {Link} link
 * @param {Pick | undefined} pick
 */
function isPicked(link, pick) {
  if (!pick?.link)
    return link.ends.some(([device]) => device === pick?.device || pick?.job?.hosts.has(device));
  const [[device, port], [otherDevice, otherPort]] = [link.ends[0], pick.link.ends[0]];
  return device === otherDevice && port === otherPort;
}

/**
 * A cell of a few pixels is easy to miss, so those that matter are made larger.
 * @param {Layout["nics"][number]} nic
 */
const enlarged = (nic) => ({
  ...nic,
  width: Math.max(NIC.least, nic.width),
  height: Math.max(NIC.least, nic.height),
});

/** @typedef {(pen: Pen, layout: Layout, scene: Scene) => void} Layer */

/** @type {Layer} */
function drawSites(pen, { sites }) {
  for (const site of sites) {
    fill(pen, site, SITE);
    pen.fillStyle = FAINT;
    const left = Math.max(0, site.x - site.width / 2) + MARGIN;
    const room = site.x + site.width / 2 - left;
    if (site.name && room > 0) pen.fillText(`Site ${site.name}`, left, 22, room);
  }
}

/**
 * The worst go on top, and the picked above those.
 * @type {Layer}
 */
function drawCables(pen, { cables }, { view, pick }) {
  const width = pen.canvas.clientWidth;
  const inSight = cables.filter(
    ({ from, to }) => Math.max(from.x, to.x) > 0 && Math.min(from.x, to.x) < width,
  );
  /** @type {(group: Cable[], alpha: number, lineWidth: number) => void} */
  const stroke = (group, alpha, lineWidth) => {
    Object.assign(pen, { globalAlpha: alpha, lineWidth });
    for (const { link, from, to, arch } of group) {
      pen.strokeStyle = colour(level(link, view));
      pen.setLineDash(link.down ? [5, 4] : []);
      pen.beginPath();
      pen.moveTo(from.x, from.y);
      if (arch) pen.quadraticCurveTo((from.x + to.x) / 2, from.y - 2 * arch, to.x, to.y);
      else pen.lineTo(to.x, to.y);
      pen.stroke();
    }
  };
  inSight.sort((a, b) => level(a.link, view) - level(b.link, view));
  // Each gap between tiers is judged apart, or a crowded one would fade its neighbour away.
  for (const gap of Map.groupBy(inSight, ({ from, to }) => from.y + to.y).values()) {
    // The links in this colour or a worse one, so that a few bad ones are never faint.
    let crowd = gap.length;
    for (const group of Map.groupBy(gap, ({ link }) => level(link, view)).values()) {
      const alpha = Math.min(1, Math.max(0.16, CROWD / crowd));
      stroke(group, pick ? 0.3 * alpha : alpha, crowd < CROWD ? 2 : 1);
      crowd -= group.length;
    }
  }
  stroke(
    inSight.filter(({ link }) => isPicked(link, pick)),
    1,
    pick?.link ? 4 : 2,
  );
}

/** @type {Layer} */
function drawNics(pen, { nics }, { fabric, view, pick }) {
  const width = pen.canvas.clientWidth;
  const inSight = nics.filter((nic) => nic.x + nic.width > 0 && nic.x - nic.width < width);
  const byLevel = Map.groupBy(inSight, ({ link }) => level(link, view));
  pen.textAlign = "center";
  for (const [place, group] of [...byLevel].sort(([a], [b]) => a - b)) {
    for (const nic of group) {
      const isChosen = isPicked(nic.link, pick);
      const isOwn = pick?.job ? isChosen : pick?.device === nic.host;
      const isTiny = nic.width < NIC.least || nic.height < NIC.least;
      const standsOut =
        (place >= HOT && group.length < 2 * CROWD) || (isChosen && isOwn && !pick?.job);
      const box = standsOut ? enlarged(nic) : nic;
      pen.globalAlpha = pick && !isChosen ? 0.35 : isTiny && !isChosen && place < HOT ? 0.7 : 1;
      if (isChosen && (pick?.link || isOwn)) {
        fill(pen, { ...box, width: box.width + 4, height: box.height + 4 }, BRIGHT);
      }
      fill(pen, box, colour(place));
      if (nic.width >= NIC.width && nic.height >= 14) {
        pen.fillStyle = place > 0 && pen.globalAlpha === 1 ? DARK : BRIGHT;
        pen.fillText(fabric.devices[nic.host].name, nic.x, nic.y + 1, nic.width - 6);
      }
    }
  }
}

/** @type {Layer} */
function drawSwitches(pen, { switches }, { fabric, pick }) {
  pen.textAlign = "center";
  for (const [device, box] of switches) {
    const { name, error } = fabric.devices[device];
    fill(pen, box, error ? DOWN : device === pick?.device ? BRIGHT : SWITCH);
    pen.fillStyle = DARK;
    if (holds(pen, box, name)) pen.fillText(name, box.x, box.y + 1, box.width - 4);
  }
}

/**
 * Names above the switches that are too narrow for them: those that matter, then any with room.
 * @type {Layer}
 */
function drawTags(pen, { switches, cables }, { fabric, view, pick }) {
  const width = pen.canvas.clientWidth;
  const notable = cables.filter(({ link }) =>
    pick ? isPicked(link, pick) : level(link, view) >= HOT,
  );
  const urgent = new Set([
    ...(pick ? [pick.device] : []),
    ...[...switches.keys()].filter((device) => fabric.devices[device].error),
    ...notable.flatMap(({ link }) => link.ends.map(([device]) => device)),
  ]);
  /** @type {Box[]} */
  const tags = [];
  pen.textAlign = "center";
  for (const device of new Set([...urgent, ...switches.keys()])) {
    const [box, { name, error }] = [switches.get(device), fabric.devices[device]];
    if (!box || box.x < 0 || box.x > width || holds(pen, box, name)) continue;
    const half = Math.min(100, pen.measureText(name).width / 2) + 4;
    const tag = {
      x: Math.min(width - half, Math.max(half, box.x)),
      y: box.y - 24,
      width: 2 * half,
      height: 16,
    };
    const gap = urgent.has(device) ? 2 : Math.max(2, 70 - 5 * box.width);
    if (
      tags.some(
        (other) => other.y === tag.y && Math.abs(other.x - tag.x) < other.width / 2 + half + gap,
      )
    )
      continue;
    tags.push(tag);
    const ink = error ? DOWN : urgent.has(device) ? BRIGHT : FAINT;
    fill(pen, tag, DARK);
    fill(pen, { x: box.x, y: box.y - 14, width: 1, height: 6 }, ink);
    pen.fillText(name, tag.x, tag.y + 1, tag.width - 8);
  }
}

/**
 * A badge on the corner of each switch or NIC that is the cause of an alarm, with the worst on top.
 * @type {Layer}
 */
function drawAlarms(pen, { switches, nics }, { fabric }) {
  const byLink = new Map(nics.map((nic) => [nic.link, nic]));
  const byHost = new Map(nics.map((nic) => [nic.host, nic]));
  Object.assign(pen, { textAlign: "center", font: "bold 12px system-ui", strokeStyle: BRIGHT });
  for (const alarm of fabric.alarms.slice(0, BADGES).reverse()) {
    if (alarm.device === null) continue;
    const nic = alarm.link === null ? undefined : byLink.get(fabric.links[alarm.link]);
    const box = switches.get(alarm.device) ?? nic ?? byHost.get(alarm.device);
    if (!box) continue;
    const [x, y] = [box.x + box.width / 2, box.y - box.height / 4];
    pen.beginPath();
    pen.arc(x, y, BADGE_RADIUS, 0, 2 * Math.PI);
    pen.fillStyle = alarmColour(alarm);
    pen.fill();
    pen.stroke();
    pen.fillStyle = DARK;
    pen.fillText("!", x, y + 1);
  }
}

/** @type {(pen: Pen, box: Box, name: string) => boolean} */
const holds = (pen, box, name) =>
  box.width > 20 && pen.measureText(name).width < 1.2 * box.width - 4;

/**
 * @param {Pen} pen
 * @param {Box} box
 * @param {string} style
 */
function fill(pen, { x, y, width, height }, style) {
  pen.fillStyle = style;
  pen.fillRect(x - width / 2, y - height / 2, width, height);
}
