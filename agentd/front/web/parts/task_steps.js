/** @file A Task's steps, as defined or as they are going. */
import { path } from "../core/api.js";
import { h } from "../core/dom.js";
import { count, duration, faultText } from "../core/format.js";
import { badge } from "./widgets.js";

/** @typedef {Partial<import("../core/types.js").TaskRun["steps"][number]>} Step */

/** @param {Step} step */
function item(step) {
  const notes = [
    step.run == null ? "Prompt" : "Command",
    step.retry && `at most ${count(step.retry + 1, "attempt")}`,
    step.timeout_ms && `time limit ${duration(step.timeout_ms)}`,
    step.on_failure === "continue" && "the Task goes on if it fails",
    Number(step.attempts) > 1 && `attempt ${step.attempts}`,
  ];
  const tree = step.trace_id && [" · ", h("a", { href: path`#/runs/${step.trace_id}` }, "Call tree")];
  const text = h("p", step.run == null ? "plain" : "plain mono", step.run ?? step.prompt);
  const about = h("small", "muted", notes.filter(Boolean).join(" · "), tree);
  return h(
    "li",
    {},
    h("div", {}, text, about, step.error && h("p", "error plain", faultText(step.error))),
    step.status && badge(step.status),
  );
}

/** @param {Step[]} steps */
export const stepList = (steps) => h("ol", "card steps", steps.map(item));
