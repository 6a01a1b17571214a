// The list of devices, and one device.

import { get } from "../api.js";
import { ALARMS, JOBS, LINKS, UNCHECKED } from "../columns.js";
import { h } from "../dom.js";
import { fetchList, localList } from "../list.js";
import {
  alarmLink,
  bullets,
  facts,
  freshness,
  heading,
  lastRead,
  link,
  notice,
  placeLink,
  section,
} from "../parts.js";

/** @import {List} from "../list.js" */
/** @import {DeviceRow, DeviceView, Page} from "../types.js" */

/** @type {List<DeviceRow>} */
const DEVICES = {
  name: "devices",
  key: (row) => row.name,
  empty: "The configuration names no device.",
  columns: [
    { label: "Device", sort: "name", cell: (row) => placeLink({ device: row.name }) },
    { label: "Alarm", sort: "alarm", style: "short", cell: (row) => alarmLink(row.alarm) },
    { label: "Kind", sort: "kind", style: "short", cell: (row) => row.kind },
    { label: "Role", sort: "role", style: "short", cell: (row) => row.role },
    { label: "Site", sort: "site", style: "short", cell: (row) => row.site },
    { label: "Rack", sort: "rack", style: "short", cell: (row) => row.rack },
    {
      label: "Reading",
      sort: "age_ns",
      cell: (row) => [freshness(row), row.error && h("div.faint.names", {}, row.error)],
    },
  ],
};

/** @type {Page} */
export async function devices() {
  const list = await fetchList("lists/devices", {}, DEVICES);
  return { title: "Devices", body: () => [heading("", "Devices"), list.draw()] };
}

/** @param {DeviceRow} device */
export const unreadNotice = ({ name, reading, age_ns, error }) =>
  ["old", "not-read"].includes(reading) &&
  h(
    "span",
    {},
    `${name} is not answering, and was ${lastRead(age_ns)}, so its figures are left out. `,
    error,
  );

/** @type {Page} */
export async function device(address) {
  const only = { device: address.get("device") };
  const [it, alarms, links, jobs] = await Promise.all([
    /** @type {Promise<DeviceView>} */ (get("device", only)),
    fetchList("lists/alarms", only, { ...ALARMS, empty: "No alarm touches it or its links." }),
    fetchList("lists/links", only, LINKS),
    fetchList("lists/jobs", only, JOBS),
  ]);
  const unchecked = { ...UNCHECKED, columns: UNCHECKED.columns.slice(0, 2) };
  return {
    title: it.name,
    body: () => [
      heading(it.kind === "host" ? "Host" : "Switch", it.name, " ", alarmLink(it.alarm)),
      notice("warning", [unreadNotice(it)]),
      facts([
        ["Reading", freshness(it)],
        ["Role", it.role],
        ["Site", it.site],
        ["Rack", it.rack],
        ...it.facts,
      ]),
      h("p", {}, link({ page: "map", ...only }, "Show it on the map")),
      section("Alarms", alarms.draw()),
      section("Ports", links.draw()),
      jobs.total > 0 && section("Jobs", jobs.draw()),
      it.unavailable.length > 0 && section("What could not be read", bullets(it.unavailable)),
      it.unchecked.length > 0 && section("What is not checked", localList(it.unchecked, unchecked)),
    ],
  };
}
