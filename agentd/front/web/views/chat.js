/** @file Conversations with one agent. Earlier turns are replayed from the same events that new ones stream. */
import { call, get, path, query } from "../core/api.js";
import { fill, h, sync } from "../core/dom.js";
import { isUnfinished } from "../core/format.js";
import { keepFresh } from "../core/live.js";
import { go, remember } from "../core/router.js";
import { follow } from "../core/stream.js";
import { agentNamed, swarm } from "../core/swarm.js";
import { composer } from "../parts/composer.js";
import { mayBeCut } from "../parts/inspector.js";
import { Transcript } from "../parts/transcript.js";
import { button, empty, notice, report, select, when } from "../parts/widgets.js";

/** @typedef {import("../core/types.js").Run} Run */

const TURNS_AT_ONCE = 20;

/** @param {Run} run */
const isMine = (run) => run.caller === `user:${swarm.me.name}`;

/** @param {string} agent @param {() => ?string} currentThread @param {AbortSignal} signal */
function threadList(agent, currentThread, signal) {
  const element = h("nav", { class: "threads", "aria-label": "Conversations" });
  /** @param {{run: Run, isOpen: boolean}} thread */
  const link = ({ run, isOpen }) =>
    h(
      "a",
      { href: path`#/chat/${agent}` + query({ thread: run.thread_id }), "aria-current": isOpen && "true" },
      h("span", {}, run.message),
      h("small", "muted", when(run.started_at)),
    );
  async function read() {
    if (!agentNamed(agent)?.healthy) return;
    /** @type {import("../core/types.js").RunPage} */
    const { runs } = await get(path`/agents/${agent}/runs?top=true&mine=true&limit=100`, signal);
    // A key keeps its first place and its last value: the latest thread first, named by its oldest message.
    const firsts = new Map(runs.map((run) => [run.thread_id, run]));
    const threads = [...firsts.values()].map((run) => ({ run, isOpen: run.thread_id === currentThread() }));
    sync(
      element,
      threads,
      ({ run }) => run.thread_id,
      link,
      ({ run, isOpen }) => run.trace_id + isOpen,
    );
  }
  keepFresh(signal, read, () => {});
  return element;
}

/**
 * Keeps the end in view, unless the reader has scrolled up.
 * @param {HTMLElement} content @param {AbortSignal} signal
 */
function scroller(content, signal) {
  const element = h("div", "scroller", content);
  let height = 0;
  const growth = new ResizeObserver(() => {
    if (element.scrollTop + element.clientHeight >= height - 80) element.scrollTop = element.scrollHeight;
    height = element.scrollHeight;
  });
  growth.observe(content);
  signal.addEventListener("abort", () => growth.disconnect());
  return element;
}

class Conversation {
  turns = h("div", { class: "turns", role: "log" });
  /**
   * The run that Stop would cancel.
   * @type {?string}
   */
  active = null;
  onActive = () => {};

  /** @param {string} agent @param {?string} thread @param {AbortSignal} signal */
  constructor(agent, thread, signal) {
    this.agent = agent;
    this.thread = thread;
    this.signal = signal;
  }

  /** @param {?string} traceId */
  #setActive(traceId) {
    this.active = traceId;
    this.onActive();
  }

  /** @param {Run} run @param {string} [message] The whole of it, if that is at hand. */
  #turn(run, message) {
    const { signal } = this;
    const bubble = h("p", "bubble plain", message ?? run.message);
    const transcript = new Transcript(run.trace_id);
    const element = h("div", "turn", bubble, transcript.element);
    const base = path`/agents/${this.agent}`;
    /** @param {import("../core/types.js").RunEvent} event */
    const onEvent = (event) => {
      transcript.take(event);
      if (event.trace_id === this.active && event.run && event.type !== "RUN_STARTED") this.#setActive(null);
    };
    /** @param {Error} error */
    const onError = (error) => signal.aborted || element.append(notice(error));
    if (isUnfinished(run.status)) this.#setActive(run.trace_id);
    if (!message && mayBeCut(run.message))
      get(base + path`/traces/${run.trace_id}` + query({ previews: true }), signal).then(
        ({ input }) => fill(bubble, input),
        onError,
      );
    follow(base + path`/runs/${run.trace_id}/events`, onEvent, { signal }).catch(onError);
    return element;
  }

  /** @param {?string} before */
  async loadEarlier(before) {
    const filters = query({ thread_id: this.thread, limit: TURNS_AT_ONCE, before });
    /** @type {import("../core/types.js").RunPage} */
    const { runs, next } = await get(path`/agents/${this.agent}/runs` + filters, this.signal);
    if (!runs.length && !before) throw new Error("this conversation was removed, or is not yours to see");
    if (!runs.every(isMine))
      this.turns.append(
        notice(
          { message: "This is someone else's conversation: the agent will not see it when you write." },
          "waiting",
        ),
      );
    this.turns.querySelector(":scope > .button")?.remove();
    this.turns.prepend(...runs.reverse().map((run) => this.#turn(run)));
    if (next) this.turns.prepend(button("Show earlier messages", () => this.loadEarlier(next)));
  }

  /** @param {string} message */
  async say(message) {
    const body = { message, thread_id: this.thread ?? undefined, detach: true };
    /** @type {Run} */
    const run = await call("POST", path`/agents/${this.agent}/invoke`, body);
    if (this.signal.aborted) return;
    this.thread = run.thread_id;
    remember({ thread: this.thread });
    this.turns.querySelector(".empty")?.remove();
    this.turns.append(this.#turn(run, message));
    this.turns.lastElementChild?.scrollIntoView({ block: "end" });
  }

  stop() {
    return call("POST", path`/agents/${this.agent}/runs/${this.active ?? ""}/cancel`);
  }
}

/** @type {import("../core/router.js").View} */
export function showChat(page) {
  const agent = agentNamed(page.params[0] ?? swarm.agents[0]?.name);
  if (!agent)
    return fill(
      page.root,
      empty("chat", "There is no such agent", "It has left the swarm, or is not assigned to you."),
    );
  const { name } = agent;
  const talk = new Conversation(name, page.query.get("thread"), page.signal);
  const problem = h("div", "slot");
  const input = composer(
    agent,
    (message) => talk.say(message),
    () => talk.stop(),
  );
  talk.onActive = () => input.setBusy(Boolean(talk.active));
  const picker = select(
    { "aria-label": "Agent" },
    swarm.agents.map((each) => each.name),
    name,
  );
  picker.onchange = () => go(path`#/chat/${picker.value}`);
  const fresh = button("New chat", () => go(path`#/chat/${name}`), { picture: "plus", bare: true });
  page.root.classList.add("chat");
  fill(
    page.root,
    h(
      "div",
      "chat-side",
      h("div", "actions", picker, fresh),
      threadList(name, () => talk.thread, page.signal),
    ),
    h("div", "chat-main", problem, scroller(talk.turns, page.signal), input.element),
  );
  if (!talk.thread)
    talk.turns.append(empty("chat", `Chat with ${name}`, agent.welcome_message ?? agent.description));
  else talk.loadEarlier(null).catch((error) => report(problem, error));
  input.focus();
}
