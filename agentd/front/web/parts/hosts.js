/** @file The hosts that a tool tried, with their verdicts. */
import { h } from "../core/dom.js";
import { badge } from "./widgets.js";

/** @typedef {import("../core/types.js").Attempt} Attempt */

/** @type {Record<string, string>} */
const TONES = { allowed: "completed", given: "completed", approved: "completed", asked: "waiting" };

/** @param {Attempt} attempt */
const hostName = ({ host, port }) => (host ? `${host.includes(":") ? `[${host}]` : host}:${port}` : "other hosts");

/**
 * On one line, with refusals first.
 * @param {Attempt[]} [hosts]
 */
export const hostSummary = (hosts) =>
  hosts &&
  [...hosts]
    .sort((a, b) => Number(a.verdict in TONES) - Number(b.verdict in TONES))
    .map((attempt) => `${hostName(attempt)} ${attempt.verdict}`)
    .join(", ");

/** @param {Attempt[]} hosts */
export const hostList = (hosts) =>
  h(
    "ul",
    "hosts",
    hosts.map((attempt) =>
      h("li", {}, h("code", {}, hostName(attempt)), badge(attempt.verdict, TONES[attempt.verdict] ?? "failed")),
    ),
  );
