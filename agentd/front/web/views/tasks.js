/** @file The Tasks, and one Task with its runs. */
import { call, get, path, query } from "../core/api.js";
import { fill, h, redraw } from "../core/dom.js";
import { count, duration, isUnfinished, person } from "../core/format.js";
import { go } from "../core/router.js";
import { isAdmin } from "../core/swarm.js";
import { confirmThen } from "../parts/dialog.js";
import { pager } from "../parts/pager.js";
import { askToCreate, askToStart } from "../parts/task_forms.js";
import { stepList } from "../parts/task_steps.js";
import { badge, button, empty, facts, heading, section, table, watch, when } from "../parts/widgets.js";

/**
 * @typedef {import("../core/types.js").Task} Task
 * @typedef {import("../core/types.js").TaskRun} TaskRun
 */

/** @type {import("../parts/widgets.js").Column<Task>[]} */
const TASK_COLUMNS = [
  {
    title: "Task",
    style: "main",
    cell: (task) => [
      h("a", { class: "row-link", href: path`#/tasks/${task.name}` }, task.name),
      h("small", "muted", task.description),
    ],
  },
  { title: "Agent", cell: (task) => task.agent },
  { title: "Steps", style: "wide muted", cell: (task) => count(task.steps.length, "step") },
  { title: "Outputs", style: "wide muted", cell: (task) => count(task.outputs.length, "file") },
  {
    title: "",
    cell: (task) =>
      h(
        "div",
        "actions",
        button("Start", () => askToStart(task), { picture: "play" }),
      ),
  },
];

/** @type {import("../parts/widgets.js").Column<TaskRun>[]} */
const RUN_COLUMNS = [
  { title: "Status", cell: (run) => badge(run.status) },
  {
    title: "Task",
    style: "main",
    cell: (run) => [
      h("a", { class: "row-link", href: path`#/tasks/${run.task}/${run.id}` }, run.task),
      run.status === "failed" && h("small", "error", run.error?.message),
    ],
  },
  { title: "By", style: "wide muted", cell: (run) => person(run.caller) },
  { title: "Started", style: "muted", cell: (run) => when(run.started_at) },
  { title: "Time", style: "wide number", cell: (run) => duration(run.duration_ms) },
];

/**
 * Adds the runs of one Task, or of all, to the page, and keeps both them and `readRest` fresh.
 * @param {import("../core/router.js").Page} page @param {?string} task @param {() => Promise<void>} readRest
 */
function watchWithRuns(page, task, readRest) {
  const list = table(
    RUN_COLUMNS,
    (run) => run.id,
    () => empty("runs", "Nothing has run yet", "A Task runs only when someone starts it."),
  );
  const pages = pager(page.query, [], () => refresh());
  page.root.append(section("Task runs", list.element), pages.element);
  const refresh = watch(page, async () => {
    await readRest();
    /** @type {{runs: TaskRun[], next: ?string}} */
    const { runs, next } = await get(
      "/task-runs" + query({ task, limit: 20, ...pages.fields() }),
      page.signal,
    );
    list.show(runs);
    pages.show(next);
    return runs.some((run) => isUnfinished(run.status));
  });
}

/** @type {import("../core/router.js").View} */
export function showTasks(page) {
  const advice = isAdmin()
    ? "Create one here, or declare it under tasks: in the agentfile."
    : "An administrator can create one.";
  const list = table(
    TASK_COLUMNS,
    (task) => task.name,
    () => empty("tasks", "No Tasks yet", advice),
  );
  const create = isAdmin() && button("New Task", askToCreate, { kind: "primary", picture: "plus" });
  fill(page.root, heading("Tasks", "Repeatable jobs: files in, verified files out.", create), list.element);
  watchWithRuns(page, null, async () => list.show((await get("/tasks", page.signal)).tasks));
}

/** @param {Task} task */
function definition(task) {
  const remove = () =>
    confirmThen(`Delete ${task.name}?`, "Its earlier runs and their outputs stay.", "Delete", () =>
      call("DELETE", path`/tasks/${task.name}`).then(() => go("#/tasks")),
    );
  const title = heading(
    task.name,
    [h("a", { href: "#/tasks" }, "Tasks"), task.description && ` / ${task.description}`],
    isAdmin() && task.source === "created" && button("Delete", remove, { kind: "danger" }),
    button("Start", () => askToStart(task), { kind: "primary", picture: "play" }),
  );
  const about = facts({
    Agent: task.agent,
    "Materials from": task.materials_from?.join(", "),
    Outputs: task.outputs.join(", "),
  });
  return h(
    "div",
    "flow roomy",
    title,
    h("div", "card summary", about),
    section("Steps", stepList(task.steps)),
  );
}

/** @type {import("../core/router.js").View} */
export function showTask(page) {
  const [name] = page.params;
  const top = h("div", "slot");
  fill(page.root, top);
  watchWithRuns(page, name, async () =>
    redraw(top, await get(path`/tasks/${name}`, page.signal), definition),
  );
}
