import { setTimeout as sleep } from "node:timers/promises";

/** Only ends a test that would hang. */
export const PATIENCE_MS = 180_000;

/**
 * Tries until nothing is thrown.
 * @template T
 * @param {() => Promise<T>} attempt
 */
export async function eventually(attempt) {
  const deadline = Date.now() + PATIENCE_MS;
  for (;;) {
    try {
      return await attempt();
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await sleep(250);
    }
  }
}
