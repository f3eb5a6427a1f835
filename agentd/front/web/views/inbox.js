/** @file Every approval and question that waits for this person, the oldest first. */
import { get, path } from "../core/api.js";
import { fill, h, redraw, sync } from "../core/dom.js";
import { questionCard } from "../parts/question.js";
import { empty, heading, reportMissing, watch } from "../parts/widgets.js";

/** @typedef {{question: import("../core/types.js").Question, run: import("../core/types.js").Run}} Item */

/** @param {Item} item */
const card = ({ question, run }) =>
  questionCard(
    question,
    h("a", { class: "context", href: path`#/runs/${run.trace_id}` }, run.message || "Its run"),
  );

/** @type {import("../core/router.js").View} */
export function showInbox(page) {
  const [missing, list, rest] = [h("div", "slot"), h("div", "slot flow"), h("div", "slot")];
  page.root.classList.add("reading");
  fill(
    page.root,
    heading("Inbox", "Runs wait here, at no cost, until someone decides."),
    missing,
    list,
    rest,
  );
  watch(page, async () => {
    /** @type {import("../core/types.js").RunPage} */
    const found = await get("/runs?all=true&status=waiting&limit=1000", page.signal);
    /**
     * Each run above a question reports it; the oldest of them is the one that a person started.
     * @type {Map<string, Item>}
     */
    const items = new Map();
    for (const run of found.runs.reverse())
      for (const question of run.questions)
        if (!items.has(question.id)) items.set(question.id, { question, run });
    /** @param {Item} item */
    const idOf = (item) => item.question.id;
    sync(list, [...items.values()], idOf, card, idOf);
    reportMissing(missing, found.missing);
    redraw(rest, items.size ? null : true, () =>
      h(
        "div",
        "card",
        empty(
          "inbox",
          "Nothing is waiting",
          "When an agent needs an approval or an answer, it appears here.",
        ),
      ),
    );
  });
}
