// The plans and the audit trail; making a plan, and freezing.

import { go } from "../address.js";
import { post, queryString } from "../api.js";
import { AUDIT, PLANS } from "../columns.js";
import { ask, field, fileText } from "../dialog.js";
import { h } from "../dom.js";
import { fetchList } from "../list.js";
import { action, actions, heading, link, notice } from "../parts.js";
import { state } from "../state.js";
import { count } from "../words.js";

/** @import {DeviceFilter, Page, Planned} from "../types.js" */

/** @type {Page} */
export async function changes() {
  const list = await fetchList("lists/plans", {}, PLANS);
  return {
    title: "Changes",
    body: () => [
      heading("", "Changes"),
      h(
        "p.faint",
        {},
        "A plan lists every value that will change, with its old one. ",
        link({ page: "audit" }, "The audit trail"),
        " says who did what.",
      ),
      notice("", [
        !state.overview?.may_write &&
          "this server only reads: it can make plans, and applies none until weir.yaml has `write`",
      ]),
      actions(action("Make a plan", planFromFile), freezeButton()),
      list.draw(),
    ],
  };
}

/** @type {Page} */
export async function audit() {
  const list = await fetchList("lists/audit", {}, AUDIT);
  return { title: "Audit trail", body: () => [heading("", "Audit trail"), list.draw()] };
}

export const freezeButton = () =>
  state.overview?.frozen ? action("End the freeze", thaw) : action("Freeze", freeze);

const freeze = () =>
  ask({
    title: "Freeze changes",
    text: "No plan is applied until the freeze ends, and one that is being applied is undone. Plans can still be rolled back.",
    fields: [field("Reason", "reason")],
    confirm: "Freeze",
    act: ({ reason }) => setFreeze({ reason: reason || null }),
  });

const thaw = () =>
  ask({
    title: "End the freeze",
    text: "People and loops may then apply plans again.",
    confirm: "End the freeze",
    act: () => setFreeze({ end: true }),
  });

/** @param {object} order */
async function setFreeze(order) {
  /** @type {{unreached: {site: string, error: string}[]}} */
  const { unreached } = await post("freeze", order);
  const sites = unreached.map(({ site, error }) => `site ${site} was not told: ${error}`);
  return sites.length ? `it is done here, but ${sites.join("; ")}` : undefined;
}

const planFromFile = () =>
  ask({
    title: "Make a plan",
    text: "This reads the devices, and changes none.",
    fields: [
      fileText("Parameters, as in params.yaml", "params", true),
      field("Only these devices", "devices"),
    ],
    confirm: "Make the plan",
    act: ({ params, devices }) => makePlan(params, { devices }),
  });

/**
 * Goes to the plan, or says why there is none.
 * @param {string} params
 * @param {DeviceFilter} only
 */
export async function makePlan(params, only) {
  /** @type {Planned} */
  const planned = await post(`plans${queryString(only)}`, { file: "params.yaml", params });
  const { id, coverage, persistence, no_timed_rollback, warnings } = planned;
  const read = `${coverage.checked} of ${count(coverage.expected, "device")} were read`;
  if (!id) return [`there is nothing to change; ${read}`, ...warnings].join("; ");
  const remarks = [
    coverage.checked < coverage.expected && `only ${read}`,
    ...warnings,
    ...persistence.map(({ devices, survives_reboot, saves_configuration }) =>
      [
        `on ${some(devices)} it ${survives_reboot ? "survives" : "is lost at"} a reboot`,
        saves_configuration
          ? ", and saves the whole configuration, with other people's unsaved changes"
          : "",
      ].join(""),
    ),
    no_timed_rollback.length > 0 &&
      `if Weir dies during a trial, ${some(no_timed_rollback)} will stay changed`,
  ];
  sessionStorage.setItem(`plan ${id}`, JSON.stringify(remarks));
  go(queryString({ plan: id }));
}

/**
 * What the planner said when this tab made the plan.
 * @type {(id: string) => (string | false)[]}
 */
export const remarksOn = (id) => JSON.parse(sessionStorage.getItem(`plan ${id}`) ?? "[]");

/** @param {string[]} names */
const some = (names) =>
  names.length > 3 ? `${names[0]} and ${names.length - 1} more` : names.join(", ");
