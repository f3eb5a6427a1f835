/** @file What holds runs up: a provider, the rate limit or a lack of memory. */
import { sync } from "../core/dom.js";
import { count } from "../core/format.js";
import { swarm } from "../core/swarm.js";
import { notice } from "./widgets.js";

/** @typedef {import("../core/types.js").Wait} Wait */

/** @param {Wait} wait */
const sentenceOf = ({ agent, runs, message }) =>
  `${agent} ${runs ? `has ${count(runs, "run")}` : "is"} waiting for ${message}`;

/**
 * The sentences for a run's `waiting_for`, each once.
 * @param {Wait[]} [waits]
 */
export const waitsOfRun = (waits = []) => [...new Set(waits.map(sentenceOf))];

/** @param {string} agent */
export const waitsOfAgent = (agent) =>
  (swarm.activity.get(agent)?.waiting_for ?? []).map((wait) => sentenceOf({ ...wait, agent }));

/** @param {string} message */
export const waitNotice = (message) => notice({ message }, "waiting");

/** @param {Element} slot @param {string[]} sentences */
export const showWaits = (slot, sentences) =>
  sync(slot, sentences, (message) => message, waitNotice);
