// Lays the fabric out: a row of switches for each tier, and under each leaf a cell for each NIC.

/** @import {End, Figure} from "../types.js" */
/** @typedef {{name: string, site: string | null, tier: number, isUnread: boolean}} Device */
/** @typedef {{ends: [End, End], value: Figure, level: number, isPicked: boolean}} Link */
/** @typedef {{devices: Device[], links: Link[]}} Fabric */
/** @typedef {{x: number, y: number}} Point */
/** @typedef {Point & {width: number, height: number}} Box Given by its centre. */
/** @typedef {{device: number, link: Link, from: Point, to: Point, arch: number}} Cable */
/**
 * @typedef {object} Layout
 * @property {(Box & {name: string})[]} sites
 * @property {Map<number, Box>} switches
 * @property {(Box & {device: number, host: number, link: Link})[]} nics
 * @property {Cable[]} cables
 */

export const MARGIN = 14;
export const NIC = { width: 56, height: 20, least: 7 };
const SWITCH_HEIGHT = 22;
const ARCH = 60;

/**
 * Sites stand side by side, each as wide as its longest row needs.
 * @param {Fabric} fabric
 * @param {number} left
 * @param {number} width
 * @param {number} height
 * @returns {Layout}
 */
export function arrange({ devices, links }, left, width, height) {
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
export function distance({ from, to, arch }, { x, y }) {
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
