/** @file One run of a Task: its steps and log as they go, then its outputs. */
import { call, download, get, path, query, send } from "../core/api.js";
import { fill, h, redraw, sync } from "../core/dom.js";
import { duration, faithful, isUnfinished, person, size } from "../core/format.js";
import { confirmThen } from "../parts/dialog.js";
import { questionCard } from "../parts/question.js";
import { askToPassOn } from "../parts/task_forms.js";
import { stepList } from "../parts/task_steps.js";
import {
  badge,
  button,
  facts,
  heading,
  linkButton,
  report,
  section,
  shareButton,
  table,
  watch,
  when,
} from "../parts/widgets.js";

/** @typedef {import("../core/types.js").TaskRun} TaskRun */

const LOG_CHARACTERS = 200_000;

/** @param {TaskRun} run */
function title(run) {
  const stop = () =>
    confirmThen(
      `Stop ${run.task}?`,
      "The step in progress is cut off, and no outputs are kept.",
      "Stop Task",
      () => call("POST", path`/task-runs/${run.id}/stop`),
    );
  return heading(
    run.task,
    [
      h("a", { href: "#/tasks" }, "Tasks"),
      " / ",
      h("a", { href: path`#/tasks/${run.task}` }, run.task),
      " / ",
      h("span", "mono", run.id),
    ],
    shareButton(),
    run.next && linkButton("Next in the chain", path`#/tasks/-/${run.next}`),
    isUnfinished(run.status) && button("Stop", stop, { kind: "danger", picture: "stop" }),
  );
}

/** @param {TaskRun} run */
function inputs(run) {
  const items = (run.inputs ?? []).map(({ path: file, task, run: id }) =>
    h(
      "li",
      {},
      faithful(file),
      h(
        "span",
        "muted",
        task && id ? [" from ", h("a", { href: path`#/tasks/${task}/${id}` }, `${task} ${id}`)] : " uploaded",
      ),
    ),
  );
  if (run.unlisted_inputs) items.push(h("li", "muted", `and ${run.unlisted_inputs} more uploaded files`));
  return section("Inputs", h("div", "card summary", h("ul", { "aria-label": "Inputs" }, items)));
}

/** @param {TaskRun} run */
function outputs(run) {
  const base = path`/task-runs/${run.id}/outputs`;
  /** @param {string} file */
  const save = (file) =>
    download(`${base}/${file.split("/").map(encodeURIComponent).join("/")}`, file.split("/").at(-1) ?? file);
  /** @type {import("../parts/widgets.js").Column<{path: string, bytes: number}>[]} */
  const columns = [
    { title: "File", style: "main", cell: (file) => faithful(file.path) },
    { title: "Size", style: "number muted", cell: (file) => size(file.bytes) },
    {
      title: "",
      cell: (file) =>
        h(
          "div",
          "actions",
          button("Download", () => save(file.path), { kind: "quiet", picture: "download" }),
        ),
    },
  ];
  const list = table(
    columns,
    (file) => file.path,
    () => h("div"),
  );
  list.show(run.files ?? []);
  const all = button("Download ZIP", () => download(base, `${run.task}-outputs.zip`), {
    picture: "download",
  });
  const passOn = button("Pass to the next Task", () => askToPassOn(run), { kind: "primary" });
  return section("Outputs", list.element, h("div", "actions", passOn, all));
}

/**
 * The end of a log that grows.
 * @param {string} id @param {AbortSignal} signal
 */
function logTail(id, signal) {
  const element = h("pre", { class: "card log plain", tabindex: 0, "aria-label": "Log" });
  const target = path`/task-runs/${id}/log`;
  const decoder = new TextDecoder();
  let from = 0;
  /** A long log comes in several pieces. */
  async function read() {
    for (
      let bytes;
      (bytes = await (await send("GET", target + query({ from }), { signal })).arrayBuffer()).byteLength;
    )
      add(bytes);
  }
  /** @param {ArrayBuffer} bytes */
  function add(bytes) {
    from += bytes.byteLength;
    const isAtEnd = element.scrollTop + element.clientHeight >= element.scrollHeight - 20;
    element.append(decoder.decode(bytes, { stream: true }));
    const text = element.textContent ?? "";
    if (text.length > LOG_CHARACTERS)
      fill(element, `(swarmctl task log ${id} has what came before)\n${text.slice(-LOG_CHARACTERS)}`);
    if (isAtEnd) element.scrollTop = element.scrollHeight;
  }
  return { element: section("Log", element), read };
}

/** @type {import("../core/router.js").View} */
export function showTaskRun(page) {
  const id = page.params[1];
  const [top, figures, problem, files, materials, steps] = Array.from({ length: 6 }, () => h("div", "slot"));
  const questions = h("div", "slot flow");
  const log = logTail(id, page.signal);
  log.element.hidden = true;
  fill(page.root, top, figures, problem, questions, files, materials, steps, log.element);
  watch(page, async () => {
    /** @type {TaskRun} */
    const run = await get(path`/task-runs/${id}`, page.signal);
    const started = [when(run.started_at), ` by ${person(run.caller)}`];
    redraw(top, [isUnfinished(run.status), run.next], () => title(run));
    fill(
      figures,
      h(
        "div",
        "card summary",
        facts({
          Status: badge(run.status),
          Agent: run.agent,
          Started: started,
          Time: duration(run.duration_ms),
        }),
      ),
    );
    report(problem, run.error ?? run.next_error, run.error ? run.status : "failed");
    sync(
      questions,
      run.questions ?? [],
      (question) => question.id,
      (question) => questionCard(question),
    );
    redraw(files, run.status === "completed" && run.files?.length ? run.files : null, () => outputs(run));
    redraw(materials, run.inputs?.length ? run.inputs : null, () => inputs(run));
    redraw(steps, run.steps, (all) => section("Steps", stepList(all)));
    log.element.hidden = false;
    await log.read();
    return run.status === "running";
  });
}
