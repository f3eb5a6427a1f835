/** @file Modal dialogs. */
import { h } from "../core/dom.js";
import { button, report } from "./widgets.js";

/**
 * @param {string} title @param {import("../core/dom.js").Child} content
 * @param {{label: string, run: () => Promise<unknown>, danger?: boolean}} [action] The dialog closes once that has
 * succeeded; a failure is shown in it, and what was typed stays.
 */
export function openDialog(title, content, action) {
  const problem = h("div", "slot");
  const submit = action && h("button", `button ${action.danger ? "danger" : "primary"}`, action.label);
  /** @param {Event} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (!action || !submit || submit.ariaBusy) return;
    submit.ariaBusy = "true";
    await action.run().then(close, (error) => report(problem, error));
    submit.ariaBusy = null;
  }
  const close = () => dialog.close();
  const buttons = h("div", "actions", button(action ? "Back" : "Close", close), submit);
  const form = h("form", { onsubmit }, h("h2", {}, title), content, problem, buttons);
  const dialog = h("dialog", { "aria-label": title }, form);
  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
}

/** @param {string} title @param {string} consequence @param {string} label @param {() => Promise<unknown>} run */
export const confirmThen = (title, consequence, label, run) =>
  openDialog(title, h("p", "muted", consequence), { label, run, danger: true });
