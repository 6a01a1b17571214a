// The dashboard of open alarms, and of whether pages are getting out.

import { chart, dashboard, ranking, stat } from "./panels.js";

/** @import {Extras} from "./panels.js" */

const LISTED = 200;

/** @type {(colour: string, description: string, from?: number) => Extras} */
const noneIsGood = (colour, description, from = 1) => ({
  steps: [
    [null, "green"],
    [from, colour],
  ],
  description,
});

/** @param {string} only Label matchers. */
const count = (only) => `sum(weir_alarms{${only}})`;
const UNHANDLED = 'state=~"firing|stale"';
const NOBODY_HAS_THEM = "Open, and neither acknowledged nor muted.";

/** @param {string} figure */
const byReceiver = (figure) => ({ "{{receiver}}": `max by (receiver) (${figure})` });

export function alarms() {
  const opened =
    "max by (severity, check, site, device, port, state, alarm) (weir_alarm_opened_timestamp_seconds)";
  const kinds = "topk by (device) (1, weir_device_info)";
  // The management network is no device, and must not drop out for want of a kind.
  const rows = `${opened} * on (device) group_left (kind) ${kinds} or on (alarm) ${opened}`;
  return dashboard({
    uid: "weir-alarms",
    title: "Weir: alarms",
    variables: [],
    tiles: [
      stat(
        "Critical",
        "none",
        count(`severity="critical", ${UNHANDLED}`),
        noneIsGood("red", NOBODY_HAS_THEM),
      ),
      stat(
        "Warning",
        "none",
        count(`severity="warning", ${UNHANDLED}`),
        noneIsGood("orange", NOBODY_HAS_THEM),
      ),
      stat("Acknowledged", "none", count('state="acknowledged"')),
      stat("Muted", "none", count('state="muted"'), {
        description: "By a silence, a maintenance window, a waiver or the device's state.",
      }),
      stat(
        "Receivers failing",
        "none",
        "sum(weir_receiver_failing)",
        noneIsGood("red", "Their last request failed."),
      ),
      stat(
        "Longest wait to be sent",
        "s",
        "max(weir_receiver_oldest_message_age_seconds)",
        noneIsGood("red", "The oldest message in any outbox.", 60),
      ),
      ranking("Open alarms, and for how long", "s", `(topk(${LISTED}, time() - (${rows})))`, {
        width: 24,
        empty: "None, or not reported",
        description: "Causes, without their symptoms. `weir alarms ack` takes the column `alarm`.",
      }),
      chart("Open alarms", "none", {
        "{{severity}}": 'sum by (severity) (weir_alarms{state!="symptom"})',
      }),
      chart("Messages waiting", "none", byReceiver("weir_receiver_queued_messages")),
      chart(
        "Failed requests",
        "reqps",
        byReceiver("rate(weir_receiver_failures_total[$__rate_interval])"),
      ),
    ],
  });
}
