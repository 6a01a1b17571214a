// The fabric's health in a few words. Unknown is never called healthy.

import { state } from "./state.js";
import { count } from "./words.js";

/** @returns {{tone: string, words: string}} */
export function health() {
  if (!state.overview || state.stalled) return { tone: "faint", words: "Health unknown" };
  const {
    critical,
    warning,
    pending,
    old,
    not_read,
    not_watched,
    fresh,
    muted,
    inspection_age_ns,
  } = state.overview;
  const unread = old + not_read;
  const troubles = [
    critical > 0 && count(critical, "critical alarm"),
    warning > 0 && count(warning, "warning"),
    pending > 0 && `${count(pending, "possible fault")} being confirmed`,
    unread > 0 && `${count(unread, "device")} not answering`,
  ].filter(Boolean);
  if (inspection_age_ns === null)
    return { tone: "faint", words: "Waiting for the first inspection" };
  if (troubles.length)
    return { tone: critical ? "critical" : "warning", words: troubles.join(", ") };
  if (fresh === 0) return { tone: "faint", words: "No device is being watched" };
  if (muted > 0) return { tone: "faint", words: `No alarms but ${muted} muted` };
  return {
    tone: "good",
    words: not_watched ? "All that is watched is healthy" : "The fabric is healthy",
  };
}
