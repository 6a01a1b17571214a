// What fits a name, an address or an id.

import { h } from "../dom.js";
import { fetchList } from "../list.js";
import { heading, link, placeLink } from "../parts.js";

/** @import {List} from "../list.js" */
/** @import {Page, SearchRow} from "../types.js" */

/** @type {List<SearchRow>} */
const MATCHES = {
  name: "matches",
  key: (row) => `${row.kind} ${row.id} ${row.port}`,
  empty:
    "Search takes a device, DEVICE:PORT, an address, a rack, a cable, a job, or the id of an alarm, a plan or a report.",
  columns: [
    {
      label: "Match",
      sort: "id",
      cell: ({ kind, id, port }) =>
        port ? placeLink({ device: id, port }) : link({ [kind]: id }, id),
    },
    { label: "Kind", sort: "kind", style: "short", cell: (row) => row.kind },
    { label: "Detail", style: "names", cell: (row) => row.detail },
  ],
};

/** @type {Page} */
export async function search(address) {
  const text = address.get("search") ?? "";
  const list = await fetchList("search", { text }, MATCHES);
  return {
    title: `Search for ${text}`,
    body: () => [
      heading("", list.total ? "What fits " : "Nothing fits ", h("q", {}, text)),
      list.draw(),
    ],
  };
}
