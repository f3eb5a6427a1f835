/**
 * @file GET /activity, shared by all tabs. A browser allows six connections to a host, so one tab holds the
 * stream and tells the others.
 */
import { follow, sleep } from "./stream.js";

/** @typedef {{connected: boolean, agents: import("./types.js").Activity[]}} News */

/** @param {(news: News) => void} onNews */
export function openFeed(onNews) {
  const tabs = new BroadcastChannel("activity");
  tabs.onmessage = ({ data }) => data !== "hello" && onNews(data);

  async function lead() {
    const latest = new Map();
    let connected = true;
    /** @param {import("./types.js").Activity[]} agents */
    const tell = (agents) => {
      tabs.postMessage({ connected, agents });
      onNews({ connected, agents });
    };
    /** @param {import("./types.js").Activity} activity */
    const onEvent = (activity) => {
      connected = true;
      latest.set(activity.agent, activity);
      tell([activity]);
    };
    const onBreak = () => {
      connected = false;
      latest.clear();
      tell([]);
    };
    tabs.onmessage = () => tabs.postMessage({ connected, agents: [...latest.values()] });
    for (;;) {
      await follow("/activity", onEvent, { onBreak }).catch(onBreak);
      await sleep(500);
    }
  }

  tabs.postMessage("hello");
  if (navigator.locks) navigator.locks.request("activity", lead);
  else lead();
}
