/** @file The box that a chat message is written in, with the agent's /commands. */
import { call, path } from "../core/api.js";
import { h } from "../core/dom.js";
import { button, report } from "./widgets.js";

/** @param {import("../core/types.js").Agent} agent @param {string} text */
async function expand(agent, text) {
  const [, name, args] = /^\/(\S+)\s*(.*)$/s.exec(text) ?? [];
  if (!name || !Object.hasOwn(agent.commands ?? {}, name)) return text;
  return (await call("POST", path`/agents/${agent.name}/commands/${name}`, { args })).message;
}

/**
 * @param {import("../core/types.js").Agent} agent
 * @param {(message: string) => Promise<void>} say @param {() => Promise<void>} stop
 */
export function composer(agent, say, stop) {
  const problem = h("div", "slot");
  const box = h("textarea", { rows: 1, placeholder: `Message ${agent.name}`, "aria-label": "Message" });
  async function submit() {
    if (!box.value.trim()) return;
    box.readOnly = true;
    try {
      await say(await expand(agent, box.value.trim()));
      box.value = "";
      report(problem, null);
    } catch (error) {
      report(problem, /** @type {Error} */ (error));
    }
    box.readOnly = false;
  }
  const sendButton = button("Send", submit, { kind: "primary", picture: "send", bare: true });
  const stopButton = button("Stop", stop, { kind: "danger", picture: "stop", bare: true });
  box.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    if (!sendButton.hidden) sendButton.click();
  };
  const commands = Object.entries(agent.commands ?? {}).map(([name, { description }]) => {
    const onclick = () => {
      box.value = `/${name} `;
      box.focus();
    };
    return h("button", { class: "tag", title: description, onclick }, `/${name}`);
  });
  /** @param {boolean} isBusy */
  function setBusy(isBusy) {
    sendButton.hidden = isBusy;
    stopButton.hidden = !isBusy;
  }
  setBusy(false);
  const hints = h(
    "div",
    "hints",
    commands,
    h("small", "muted wide", "Enter sends, Shift+Enter starts a line"),
  );
  const element = h("div", "composer", problem, h("div", "box", box, sendButton, stopButton), hints);
  return { element, setBusy, focus: () => box.focus() };
}
