"""Each toolset, and Tasks, on a job of a usual size and on ten times that, through the real daemon.

The cost is the CPU time of the daemon and its tool host. Each case's own memory and stall go to stderr.
`CASES=REGEX` picks some by name."""

import itertools
import json
import os
import random
import re
import sys
import threading
import time
from contextlib import closing, suppress
from pathlib import Path
from types import SimpleNamespace

import httpx

from tests.bench import Figure
from tests.bench.rig import family, memory_mb, mock_model, reaped_cpu_ms, thread_cpu_ms
from tests.support import tasks
from tests.support.swarm import RELEASE_BIN, Swarm, agent, wait_for
from tests.support.swarm_state import tool_host_pids
from tests.support.tool_use import web_site

ENOUGH_MS = 100  # the CPU time of a process that has ended is known only to 10 ms
WORDS = "static const naïve int return if else für while struct size length error value 名前 name".split()
CASES = []


def case(what, size):
    """The function sets a job of that size up, and gives what does it once."""
    return lambda prepare: CASES.append((what, size, prepare))


def lines(count):
    rng = random.Random(count)
    some = [" ".join(rng.choices(WORDS, k=8)) for _ in range(500)]
    return rng.choices(some, k=count)


def text(count):
    return "\n".join(lines(count)) + "\n"


class Job:
    def __init__(self, swarm, site):
        self.swarm, self.site, self.dir = swarm, site, swarm.dir

    def up(self, *toolsets, others=(), top=None, **keys):
        toolsets = [{"type": one} if isinstance(one, str) else one for one in toolsets]
        servers = {
            "host_path": str(Path(__file__).parent / "servers"),
            "container_path": "/servers",
            "read_only": True,
        }
        root = agent(
            "root", toolsets=toolsets, context_window=10**8, volumes=[servers], workspace=".", **keys
        )
        self.swarm.up({"root": root, **{name: agent(name) for name in others}}, **top or {})

    def call(self, tool, expected, thread=None, **arguments):
        """The mock model repeats the start of the result."""
        fields = {"thread_id": thread} if thread else {}
        run = self.swarm.invoke(f"tool {tool} {json.dumps(arguments)}", yolo=True, **fields)
        assert expected in run["result"] and "echo Error" not in run["result"], run
        return run["result"]

    def calling(self, tool, expected, **arguments):
        return lambda: self.call(tool, expected, **arguments)

    def plant(self, count):
        paths = [f"src/{n % 7}/{n // 100}/file {n}.c" for n in range(count)]
        content = text(20)
        for path in paths:
            (self.dir / path).parent.mkdir(parents=True, exist_ok=True)
            (self.dir / path).write_text(content)
        (self.dir / ".gitignore").write_text("".join(f"*.x{n}\nbuild{n}/**/out\n" for n in range(15)))
        return paths


def server(kind, *args, **keys):
    return {
        "type": kind,
        "command": "/usr/bin/python3",
        "args": ["/servers/bulk.py", kind, *args],
        **keys,
    }


@case("files listed, shown as a tree and searched", 1000)
def _(job, n):
    job.plant(n)
    job.up("filesystem")
    return lambda: (
        job.call("list_directory", "DIR", path="src/0"),
        job.call("directory_tree", ".c", path="src"),
        job.call("search_files_content", "名前", path="src", query=r"名前\s+\w+", is_regex=True),
    )


@case("lines written, edited and read", 5000)
def _(job, n):
    job.up("filesystem")
    content = text(n) + "".join(f"mark {i};\r\n" for i in range(20))
    edits = [{"oldText": f"mark {i};\n", "newText": "done\n"} for i in range(20)]
    return lambda: (
        job.call("write_file", "Wrote", path="big.txt", content=content),
        job.call("edit_file", "20 edits", path="big.txt", edits=edits),
        job.call("read_file", "static", path="big.txt"),
    )


@case("files read at once, and folders made and removed", 100)
def _(job, n):
    paths, folders = job.plant(n), [f"made/{i}" for i in range(n)]
    job.up("filesystem")
    return lambda: (
        job.call("read_multiple_files", "===", paths=paths),
        job.call("create_directory", "Created", paths=folders),
        job.call("remove_directory", "Removed", paths=folders),
    )


@case("lines from the shell, a script and a background job", 20_000)
def _(job, n):
    (job.dir / "log").write_text(text(n))
    job.up("shell", {"type": "script", "shell": {"show": {"cmd": "cat log"}}})
    return lambda: (
        job.call("shell", "static", cmd="cat log"),
        job.call("show", "static"),
        job.call("run_background_job", "job_", cmd="cat log"),
        job.call("list_background_jobs", "job_"),
    )


@case("commands in a line, under 60 permission rules", 100)
def _(job, n):
    rules = {kind: [f"shell:cmd={kind}{i} *" for i in range(20)] for kind in ["deny", "ask", "allow"]}
    rules["allow"].append("shell:cmd=true *")
    job.up("shell", permissions=rules)
    return job.calling("shell", "no output", cmd=" && ".join(f"true '{line}'" for line in lines(n)))


@case("lines of a thought", 2000)
def _(job, n):
    job.up("think")
    return job.calling("think", "Noted", thought=text(n))


@case("todos made, updated and listed", 200)
def _(job, n):
    job.up("todo")
    updates = [{"id": f"todo_{i + 1}", "status": "completed"} for i in range(n)]
    threads = map(str, itertools.count())
    return lambda: (
        job.call("create_todos", "todo_1", thread := next(threads), descriptions=lines(n)),
        job.call("update_todos", "completed", thread, updates=updates),
        job.call("list_todos", "completed", thread),
    )


@case("memories searched, listed and changed", 200)
def _(job, n):
    job.up("memory")
    for line in lines(n):
        job.call("add_memory", "Saved", memory=line * 3, category="Notes")
    return lambda: (
        job.call("search_memories", "naïve", query="NAÏVE für"),
        job.call("get_memories", "Notes"),
        job.call("update_memory", "Saved", id=str(n), memory="changed"),
    )


@case("items in the `tasks` list", 200)
def _(job, n):
    chain = {
        str(i): {"id": str(i), "title": line, "dependencies": [str(i - 1)]} for i, line in enumerate(lines(n))
    }
    (job.dir / "tasks.json").write_text(json.dumps({"tasks": chain}))
    job.up("tasks")
    return lambda: (
        job.call("update_task", "dependencies", id=str(n - 1), dependencies=[*map(str, range(n - 1))]),
        job.call("list_tasks", "pending"),
        job.call("next_task", "pending"),
    )


@case("schedules made, listed and cancelled", 10)
def _(job, n):
    job.swarm.up({"root": agent("root", tools=["builtin://scheduler"])})

    def once():
        made = [
            job.call("schedule_create", "next at", description=line, cron="0 9 1 1 *") for line in lines(n)
        ]
        job.call("schedule_list", "next at")
        for reply in made:
            job.call("schedule_cancel", "Cancelled", schedule_id=reply.split()[1].rstrip(":"))

    return once


@case("sections of a page fetched as Markdown", 300)
def _(job, n):
    part = "<div class=a><h2>{0}</h2><ul><li><a href=/{1}>{0}</a></ul><table><td><b>{0}</b></table></div>"
    job.site.pages["/page"] = "".join(part.format(line, i) for i, line in enumerate(lines(n)))
    job.up({"type": "fetch", "allow_private_ips": ["127.0.0.1"]})
    return job.calling("fetch", "## ", urls=[f"{job.site.url}/page"], format="markdown")


@case("rows from an `api` tool, as TOON, saved for being long", 1000)
def _(job, n):
    job.site.pages["/rows"] = json.dumps([{"id": i, "text": line[:40]} for i, line in enumerate(lines(n))])
    api = {"type": "api", "toon": ".*", "api_config": {"name": "rows", "endpoint": f"{job.site.url}/rows"}}
    job.up(api, limits={"max_tool_result_bytes": 10_000})
    return job.calling("rows", "{id,text}")


def reopening(job, toolset, tool, expected, **arguments):
    """A toolset that has changed is opened again."""
    job.up("think", "filesystem", "shell")
    versions = map(str, itertools.count())
    return lambda: (
        job.up("think", "filesystem", "shell", {**toolset, "instruction": next(versions)}),
        job.call(tool, expected, **arguments),
    )


@case("operations of an OpenAPI document, deferred", 190)
def _(job, n):
    def operation(i):
        body = {"content": {"application/json": {"schema": {"$ref": f"#/components/schemas/S{i}"}}}}
        return {"post": {"operationId": f"make_{i}", "requestBody": body}}

    fields = {f"field{i}": {"type": "string", "description": line} for i, line in enumerate(lines(10))}
    schemas = {f"S{i}": {"properties": fields, "required": [*fields]} for i in range(n)}
    paths = {f"/things/{i}": operation(i) for i in range(n)}
    job.site.pages["/api"] = json.dumps(
        {"openapi": "3.0.3", "paths": paths, "components": {"schemas": schemas}}
    )
    toolset = {"type": "openapi", "url": f"{job.site.url}/api", "defer": True}
    return reopening(job, toolset, "search_tool", f"make_{n - 1}", query=f"make {n - 1}")


@case("tools of an MCP server, in pages, deferred", 190)
def _(job, n):
    toolset = server("mcp", str(n), defer=True)
    return reopening(job, toolset, "search_tool", f"tool_{n - 1}", query=f"tool {n - 1}")


@case("rows from an MCP tool", 10_000)
def _(job, n):
    job.up(server("mcp", "1"))
    return job.calling("tool_0", "row 1", rows=n)


@case("lines in each of 5 files, for a language server's references and rename", 1000)
def _(job, n):
    for name in "abcde":
        (job.dir / f"{name}.c").write_text(text(n))
    job.up(server("lsp"))
    place, names = {"file": "a.c", "line": 1, "character": 1}, itertools.cycle("xy")
    return lambda: (
        job.call("lsp_references", "b.c:1:1", **place),
        job.call("lsp_rename", "Changed", new_name=next(names), **place),
    )


@case("skills on a site", 200)
def _(job, n):
    skills = [{"name": f"s{i}", "description": line * 3} for i, line in enumerate(lines(n))]
    job.site.pages["/.well-known/skills/index.json"] = json.dumps({"skills": skills})
    job.site.pages["/.well-known/skills/s0/SKILL.md"] = text(10 * n)
    job.up(skills=[job.site.url])
    return job.calling("read_skill", "static", name="s0")


@case("parallel transfers", 50)
def _(job, n):
    job.up(others=["left", "right"], collaborators=["left", "right"])
    transfers = [{"agent": ["left", "right"][i % 2], "message": line} for i, line in enumerate(lines(n))]
    return job.calling("transfer_to_agents_parallel", "completed", transfers=transfers)


@case("conversations that start and list background agents", 5)
def _(job, n):
    job.up("background_agents", others=["helper"], sub_agents=["helper"])
    threads = map(str, itertools.count())

    def once():
        for thread in itertools.islice(threads, n):
            job.call("run_background_agent", "task_id", thread, agent="helper", task=text(20))
            job.call("list_background_agents", "helper", thread)

    return once


def doing(job, *steps, materials=None, outputs=()):
    job.up("think", top={"tasks": {"work": tasks.task("root", *steps, outputs=outputs)}})

    def once():
        run = tasks.start(job.swarm, "work", materials)
        wait_for(lambda: f"== step {len(steps)}:" in tasks.log(job.swarm, run), 120)
        assert tasks.ended(job.swarm, run)["status"] == "completed"
        assert len(tasks.unzipped(job.swarm.http.get(f"/task-runs/{run['id']}/outputs").content)) == len(
            outputs
        )

    return once


@case("steps of a Task", 100)
def _(job, n):
    return doing(job, *(f"echo '{line}'" for line in lines(n)))


@case("files into a Task, and a tenth of them out", 300)
def _(job, n):
    files = {f"{i % 10}/{i}.txt": line for i, line in enumerate(lines(n))}
    outputs = [name for name in files if name.startswith("0/")]
    return doing(job, "cp -r materials/0 0", materials=tasks.zipped(files), outputs=outputs)


@case("lines of a Task's log", 50_000)
def _(job, n):
    (job.dir / "log").write_text(text(n))
    return doing(job, "cat ../../log")


class Meter(threading.Thread):
    """Watches the daemon, the tool host and its workers, but not the servers that they start."""

    def __init__(self, swarm):
        super().__init__()
        self.daemon_pid, self.url, self.done = swarm.pid("root"), swarm.url, False
        self.roots = [self.daemon_pid, *tool_host_pids(swarm, "root")]
        self.peak_mb = self.stall_ms = 0

    def processes(self):
        members = (pid for root in self.roots for pid in family(root))
        return [pid for pid in members if "agentd" in os.readlink(f"/proc/{pid}/exe")]

    def cpu_ms(self):
        while True:
            with suppress(OSError):  # a process ended meanwhile
                threads = [path for pid in self.processes() for path in Path(f"/proc/{pid}/task").iterdir()]
                return sum(map(thread_cpu_ms, threads)) + reaped_cpu_ms(self.processes())

    def run(self):
        """A stall is the CPU time that the loop spent before it answered, so a busy machine adds none."""
        loop = Path(f"/proc/{self.daemon_pid}")
        with httpx.Client(trust_env=False, timeout=60) as client:
            while not self.done:
                before = thread_cpu_ms(loop)
                client.get(f"{self.url}/health")
                self.stall_ms = max(self.stall_ms, thread_cpu_ms(loop) - before)
                with suppress(OSError, IndexError):
                    self.peak_mb = max(self.peak_mb, sum(memory_mb(pid, "VmHWM") for pid in self.processes()))
                time.sleep(0.01)


def cost(folder, env, prepare, size):
    with closing(Swarm(folder, "process", env, RELEASE_BIN)) as swarm, web_site() as site:
        once = prepare(Job(swarm, site), size)
        meter = Meter(swarm)
        start, rounds = meter.cpu_ms(), 0
        meter.start()
        try:
            while (spent := meter.cpu_ms() - start) < ENOUGH_MS:
                once()
                rounds += 1
        finally:
            meter.done = True
            meter.join()
        return SimpleNamespace(ms=spent / rounds, mb=meter.peak_mb, stall_ms=meter.stall_ms)


def measure(scratch):
    costs = {}
    with mock_model() as env:
        for number, (what, size, prepare) in enumerate(CASES):
            if not re.search(os.environ.get("CASES", ""), what):
                continue
            usual, large = (cost(scratch / f"{number}-{n}", env, prepare, n) for n in (size, 10 * size))
            costs[name := f"{10 * size:,} {what}"] = large
            print(f"{usual.mb:.0f} MB, then {large.mb:.0f} MB and {large.stall_ms:.0f} ms:", file=sys.stderr)
            yield Figure(f"CPU for {name}", large.ms, "ms", 10 * usual.ms, f"10 × {size:,}", at_most=1.5)
    name = max(costs, key=lambda name: costs[name].mb)
    yield Figure(f"the highest peak of memory among those ({name})", costs[name].mb, "MB", at_most=150)
    name = max(costs, key=lambda name: costs[name].stall_ms)
    yield Figure(
        f"the longest stall of the loop among those ({name})", costs[name].stall_ms, "ms", at_most=250
    )
