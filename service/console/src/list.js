// A table that can be filtered, sorted and paged. Its state is in the address, under its name.

import { address, changed, go } from "./address.js";
import { get } from "./api.js";
import { h } from "./dom.js";
import { link } from "./parts.js";

/** @import {Query} from "./api.js" */
/** @import {Child, Listing} from "./types.js" */
/**
 * `sort` is the rows' field. `style` is `number`, `short` or `names`.
 * @template T
 * @typedef {{label: string, sort?: string, style?: string, cell: (row: T) => Child}} Column
 */
/**
 * @template T
 * @typedef {object} List
 * @property {string} name A plural noun.
 * @property {Column<T>[]} columns
 * @property {(row: T) => string} key Lets a row keep its focus when the order changes.
 * @property {string} empty
 * @property {{rows: number, all: Query}} [preview] Shows only the first rows, and a link to all.
 */
/** @typedef {{filter: string, sort: string, descending: boolean, offset: number}} Choice */
/** @typedef {{total: number, draw: () => Child}} Loaded */

const PAGE = 100;

/**
 * @template T
 * @param {string} route
 * @param {Query} query
 * @param {List<T>} list
 * @returns {Promise<Loaded>}
 */
export async function fetchList(route, query, list) {
  const choice = choiceOf(list.name);
  const wanted = {
    ...query,
    ...choice,
    sort: choice.sort || query.sort,
    limit: list.preview?.rows,
  };
  /** @type {Listing<T>} */
  const listing = await get(
    route,
    choice.sort ? wanted : { ...wanted, descending: query.descending },
  );
  return { total: listing.total, draw: () => draw(list, listing, choice) };
}

/**
 * For rows that are all here.
 * @template {object} T
 * @param {T[]} all
 * @param {List<T>} list
 */
export function localList(all, list) {
  const choice = choiceOf(list.name);
  const words = choice.filter.toLowerCase().split(/\s+/);
  const rows = all.filter((row) =>
    words.every((word) => Object.values(row).join("\n").toLowerCase().includes(word)),
  );
  rows.sort((a, b) => {
    const [x, y] = (choice.descending ? [b, a] : [a, b]).map(
      (row) => Reflect.get(row, choice.sort) ?? "",
    );
    return `${x}`.localeCompare(`${y}`, "en", { numeric: true });
  });
  const shown = rows.slice(choice.offset, choice.offset + PAGE);
  return draw(list, { total: all.length, matching: rows.length, rows: shown }, choice);
}

/**
 * @template T
 * @param {Column<T>[]} columns
 * @param {T[]} rows
 * @param {(row: T) => string} key
 * @param {(column: Column<T>) => Element} [head]
 */
export function table(columns, rows, key, head = plainHead) {
  const cells = (/** @type {T} */ row) =>
    columns.map(({ label, style = "", cell }) =>
      h(`td.${style}`, { "data-label": label }, cell(row)),
    );
  return h(
    "table",
    {},
    h("thead", {}, h("tr", {}, columns.map(head))),
    h(
      "tbody",
      {},
      rows.map((row) => h("tr", { "data-key": key(row) }, cells(row))),
    ),
  );
}

/** @param {{label: string, style?: string}} column */
const plainHead = ({ label, style = "" }) => h(`th.${style}`, {}, label);

/**
 * @param {string} name
 * @returns {Choice}
 */
function choiceOf(name) {
  const value = (/** @type {string} */ part) => address().get(`${name}.${part}`) ?? "";
  const offset = Math.max(0, Number.parseInt(value("offset"), 10) || 0);
  return {
    filter: value("filter"),
    sort: value("sort"),
    descending: Boolean(value("descending")),
    offset,
  };
}

/**
 * @template T
 * @param {List<T>} list
 * @param {Listing<T>} listing
 * @param {Choice} choice
 */
function draw({ name, columns, key, empty, preview }, { total, matching, rows }, choice) {
  if (total === 0 && !choice.filter) return h("p.faint", {}, empty);
  if (preview) {
    const all =
      total > rows.length &&
      h("p", {}, link(preview.all, `All ${total.toLocaleString("en")} ${name}`));
    return [table(columns, rows, key), all];
  }
  /** @param {Partial<Choice>} parts */
  const href = (parts) =>
    changed(
      Object.fromEntries(
        Object.entries({ offset: 0, ...parts }).map(([part, value]) => [`${name}.${part}`, value]),
      ),
    );
  /** @param {Column<T>} column */
  const head = (column) => {
    const { label, sort, style = "" } = column;
    if (!sort) return plainHead(column);
    const isSorted = sort === choice.sort;
    const descending = isSorted ? !choice.descending : style === "number";
    const order = isSorted && (choice.descending ? "descending" : "ascending");
    return h(
      `th.${style}`,
      { "aria-sort": order },
      h("a", { href: href({ sort, descending }) }, label),
    );
  };
  const filter = h("input", {
    type: "search",
    "aria-label": `Filter the ${name}`,
    placeholder: "Filter",
    value: choiceOf(name).filter,
    oninput: (/** @type {{target: HTMLInputElement}} */ { target }) =>
      go(href({ filter: target.value }), "replaceState"),
  });
  const { offset } = choice;
  const [first, last, of] = [offset + 1, offset + rows.length, matching].map((it) =>
    it.toLocaleString("en"),
  );
  const controls = h(
    "div.controls",
    {},
    filter,
    rows.length > 0 &&
      h("span.faint", {}, rows.length < matching ? `${first} to ${last} of ${of}` : `${of} in all`),
    offset > 0 &&
      h(
        "a",
        { "data-key": "back", href: href({ offset: Math.max(0, offset - PAGE) }) },
        "Previous",
      ),
    offset + PAGE < matching &&
      h("a", { "data-key": "on", href: href({ offset: offset + PAGE }) }, "Next"),
  );
  return h(
    "div.list",
    { "data-key": name },
    (total > 1 || choice.filter) && controls,
    rows.length > 0
      ? table(columns, rows, key, head)
      : h("p.faint", {}, `None of the ${name} fits.`),
  );
}
