// Draws the map, a layer at a time.

import { colour, DOWN, palette } from "../palette.js";
import { MARGIN, NIC } from "./layout.js";

/** @import {Scale} from "../figures.js" */
/** @import {MapAnswer} from "../types.js" */
/** @import {Box, Cable, Fabric, Layout} from "./layout.js" */
/** @typedef {CanvasRenderingContext2D} Pen */
/** @typedef {{fabric: Fabric, scale: Scale, picked: Set<number>, alarms: MapAnswer["alarms"]}} Scene */

const BADGE_RADIUS = 8;
/** More would hide the fabric. */
const BADGES = 100;
/** With more than this many in one colour, links are drawn fainter, so that their density shows. */
const CROWD = 100;

export const LAYERS = [drawSites, drawCables, drawNics, drawSwitches, drawTags, drawAlarms];

/**
 * From this level up, a link or a NIC is made to stand out.
 * @param {Scale} scale
 */
export const hot = (scale) => Math.min(scale.warning, scale.steps.length);

/**
 * A cell of a few pixels is easy to miss, so those that matter are made larger.
 * @param {Layout["nics"][number]} nic
 */
export const enlarged = (nic) => ({
  ...nic,
  width: Math.max(NIC.least, nic.width),
  height: Math.max(NIC.least, nic.height),
});

/** @typedef {(pen: Pen, layout: Layout, scene: Scene) => void} Layer */

/** @type {Layer} */
function drawSites(pen, { sites }) {
  for (const site of sites) {
    fill(pen, site, palette().site);
    pen.fillStyle = palette().faint;
    const left = Math.max(0, site.x - site.width / 2) + MARGIN;
    const room = site.x + site.width / 2 - left;
    if (site.name && room > 0) pen.fillText(`Site ${site.name}`, left, 22, room);
  }
}

/**
 * The worst go on top, and the picked above those.
 * @type {Layer}
 */
function drawCables(pen, { cables }, { scale, picked }) {
  const width = pen.canvas.clientWidth;
  const inSight = cables.filter(
    ({ from, to }) => Math.max(from.x, to.x) > 0 && Math.min(from.x, to.x) < width,
  );
  /** @type {(group: Cable[], alpha: number, lineWidth: number) => void} */
  const stroke = (group, alpha, lineWidth) => {
    Object.assign(pen, { globalAlpha: alpha, lineWidth });
    for (const { link, from, to, arch } of group) {
      pen.strokeStyle = colour(link.level, scale);
      pen.setLineDash(link.level === DOWN ? [5, 4] : []);
      pen.beginPath();
      pen.moveTo(from.x, from.y);
      if (arch) pen.quadraticCurveTo((from.x + to.x) / 2, from.y - 2 * arch, to.x, to.y);
      else pen.lineTo(to.x, to.y);
      pen.stroke();
    }
  };
  inSight.sort((a, b) => a.link.level - b.link.level);
  // Each gap between tiers is judged apart, or a crowded one would fade its neighbour away.
  for (const gap of Map.groupBy(inSight, ({ from, to }) => from.y + to.y).values()) {
    // The links in this colour or a worse one, so that a few bad ones are never faint.
    let crowd = gap.length;
    for (const group of Map.groupBy(gap, ({ link }) => link.level).values()) {
      const alpha = Math.min(1, Math.max(0.16, CROWD / crowd));
      stroke(group, picked.size ? 0.3 * alpha : alpha, crowd < CROWD ? 2 : 1);
      crowd -= group.length;
    }
  }
  stroke(
    inSight.filter(({ link }) => link.isPicked),
    1,
    2,
  );
}

/** @type {Layer} */
function drawNics(pen, { nics }, { fabric, scale, picked }) {
  const width = pen.canvas.clientWidth;
  const inSight = nics.filter((nic) => nic.x + nic.width > 0 && nic.x - nic.width < width);
  const byLevel = Map.groupBy(inSight, ({ link }) => link.level);
  pen.textAlign = "center";
  for (const [place, group] of [...byLevel].sort(([a], [b]) => a - b)) {
    for (const nic of group) {
      const [isOwn, isHot] = [picked.has(nic.host), place >= hot(scale)];
      const standsOut = (isHot && group.length < 2 * CROWD) || (isOwn && picked.size === 1);
      const box = standsOut ? enlarged(nic) : nic;
      pen.globalAlpha = picked.size && !nic.link.isPicked ? 0.35 : 1;
      if (isOwn)
        fill(pen, { ...box, width: box.width + 3, height: box.height + 3 }, palette().text);
      fill(pen, box, colour(place, scale));
      if (nic.width >= NIC.width && nic.height >= 14) {
        pen.fillStyle =
          (isHot || place > 2) && pen.globalAlpha === 1 ? palette().page : palette().text;
        pen.fillText(fabric.devices[nic.host].name, nic.x, nic.y + 1, nic.width - 6);
      }
    }
  }
}

/** @type {Layer} */
function drawSwitches(pen, { switches }, { fabric, picked }) {
  pen.textAlign = "center";
  for (const [device, box] of switches) {
    const { name, isUnread } = fabric.devices[device];
    fill(pen, box, palette()[isUnread ? "warning" : picked.has(device) ? "text" : "device"]);
    pen.fillStyle = palette().page;
    if (holds(pen, box, name)) pen.fillText(name, box.x, box.y + 1, box.width - 4);
  }
}

/**
 * Names above the switches that are too narrow for them: those that matter, then any with room.
 * @type {Layer}
 */
function drawTags(pen, { switches, cables }, { fabric, scale, picked }) {
  const width = pen.canvas.clientWidth;
  const notable = cables.filter(({ link }) =>
    picked.size ? link.isPicked : link.level >= hot(scale),
  );
  const urgent = new Set([
    ...picked,
    ...[...switches.keys()].filter((device) => fabric.devices[device].isUnread),
    ...notable.flatMap(({ link }) => link.ends.map(([device]) => device)),
  ]);
  /** @type {Box[]} */
  const tags = [];
  pen.textAlign = "center";
  for (const device of new Set([...urgent, ...switches.keys()])) {
    const [box, { name, isUnread }] = [switches.get(device), fabric.devices[device]];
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
    const ink = palette()[isUnread || urgent.has(device) ? "text" : "faint"];
    fill(pen, tag, palette().page);
    fill(pen, { x: box.x, y: box.y - 14, width: 1, height: 6 }, ink);
    pen.fillText(name, tag.x, tag.y + 1, tag.width - 8);
  }
}

/**
 * A badge on the corner of each switch or NIC that is the cause of an alarm, with the worst on top.
 * @type {Layer}
 */
function drawAlarms(pen, { switches, nics }, { fabric, alarms }) {
  const byLink = new Map(nics.map((nic) => [nic.link, nic]));
  const byHost = new Map(nics.map((nic) => [nic.host, nic]));
  Object.assign(pen, {
    textAlign: "center",
    font: "bold 12px system-ui",
    strokeStyle: palette().page,
  });
  for (const [device, link, isCritical] of alarms.slice(0, BADGES).reverse()) {
    const nic = link === null ? undefined : byLink.get(fabric.links[link]);
    const box = switches.get(device) ?? nic ?? byHost.get(device);
    if (!box) continue;
    const [x, y] = [box.x + box.width / 2, box.y - box.height / 4];
    pen.beginPath();
    pen.arc(x, y, BADGE_RADIUS, 0, 2 * Math.PI);
    pen.fillStyle = palette()[isCritical ? "critical" : "warning"];
    pen.fill();
    pen.stroke();
    pen.fillStyle = palette().page;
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
