/** @file Keeping a page up to date: it reads again when the swarm reports a change, and rests while hidden. */
import { isRefusal } from "./api.js";
import { sleep } from "./stream.js";
import { onChange } from "./swarm.js";

const PAUSE_MS = 150;
const TICK_MS = 1000;

/**
 * @param {AbortSignal} signal
 * @param {() => Promise<boolean | void>} read Gives true while it shows a clock that is running.
 * @param {(error: ?Error) => void} onOutcome
 * @returns {() => void} Asks for another reading.
 */
export function keepFresh(signal, read, onOutcome) {
  let busy = false;
  let stale = false;
  /** @type {number | undefined} */
  let tick;

  async function refresh() {
    stale = true;
    if (busy) return;
    busy = true;
    while (stale && !signal.aborted && !document.hidden) {
      stale = false;
      clearTimeout(tick);
      const began = performance.now();
      try {
        if (await read()) tick = setTimeout(refresh, TICK_MS);
        onOutcome(null);
      } catch (error) {
        if (!isRefusal(error)) tick = setTimeout(refresh, 3 * TICK_MS);
        if (!signal.aborted) onOutcome(/** @type {Error} */ (error));
      }
      // A busy swarm gets at least as much rest as it took to answer.
      await sleep(Math.max(PAUSE_MS, performance.now() - began));
    }
    busy = false;
  }

  onChange(refresh, signal);
  document.addEventListener("visibilitychange", () => stale && refresh(), { signal });
  refresh();
  return refresh;
}
