"""Each client verb and adapter on a job of a usual size, and on one ten times that.

A figure sets the second's cost against ten times the first's. The cost is the CPU time of swarmctl and all
agents, or the rise in their peak memory; what swarmctl takes just to start is left out."""

import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.bench import Figure
from tests.bench.adapters import STREAM, rpc
from tests.bench.rig import PROGRAMS, memory_mb, mock_model
from tests.support.collector import Collector
from tests.support.swarm import RELEASE_BIN, Swarm, agent, wait_for

GOAL = 1.5
SMALLEST_MB = 1  # a smaller rise is the allocator's noise
SMALLEST_MS = 0.1  # a job of swarmctl's alone may vanish in the noise of its start
AGENTS = {
    "lead": agent("lead", collaborators=["leaf", "other"], toolsets=[{"type": "think"}]),
    "leaf": agent("leaf", toolsets=[{"type": "think"}], permissions={"ask": ["think"]}),
    "other": agent("other"),
}
TASKS = {"count": {"agent": "other", "steps": [{"run": "seq $(cat materials/n)"}]}}


def text(kilobytes):
    return 'Zoë said "naïve" to 東京.\n' * (kilobytes * 1000 // 31)


def answer(words):
    return f"tokens {words}"


def calls(count):
    return f'calls {count} think {{"thought": "It may be the pump."}}'


def tree(width, message="tokens 20"):
    return f"calls {width} transfer_to_agent {json.dumps({'agent': 'leaf', 'message': message})}"


def history(count):
    roles = ("user", "assistant")
    return [{"id": str(i), "role": roles[i % 2], "content": f"Turn {i}. " * 10} for i in range(count | 1)]


def said(content):
    return [{"id": "1", "role": "user", "content": content}]


class Subject:
    """A swarm, with the steps that cases are made of. A case's last step is the one that is measured."""

    def __init__(self, swarm):
        self.swarm, self.runs = swarm, 0
        self.pids = [row["pid"] for row in swarm.json("status")["agents"]]
        self.bare_ms, self.bare_mb = min(tuple(self.run_client("token")) for _ in range(3))

    def run_client(self, *args, input="", status=0):
        swarm, report = self.swarm, self.swarm.home / "usage"
        command = [PROGRAMS / "usage", report, *swarm.command(*args)]
        done = subprocess.run(
            command, cwd=swarm.dir, env=swarm.env, input=input.encode(), capture_output=True
        )
        assert done.returncode == status and b'"isError":true' not in done.stdout, done.stderr[-500:]
        return map(float, report.read_text().split())

    def agents_ms(self):
        return sum(time.clock_gettime(~pid << 3 | 2) for pid in self.pids) * 1000  # as clock_getcpuclockid()

    def measure(self, step):
        for pid in self.pids:
            Path(f"/proc/{pid}/clear_refs").write_text("5")  # resets the peak
        before_ms, before_mb = self.agents_ms(), sum(memory_mb(pid, "VmRSS") for pid in self.pids)
        client_ms, client_mb = step() or (self.bare_ms, self.bare_mb)
        peak_mb = sum(memory_mb(pid, "VmHWM") for pid in self.pids) + client_mb - self.bare_mb
        cpu_ms = self.agents_ms() - before_ms + max(client_ms - self.bare_ms, 0)
        return max(cpu_ms, SMALLEST_MS), max(peak_mb - before_mb, SMALLEST_MB)

    def ctl(self, *args, **options):
        return self.measure(lambda: self.run_client(*args, **options))

    def request(self, path, body, mark, headers=STREAM):
        def step():
            reply = self.swarm.http.request("POST" if body else "GET", path, json=body, headers=headers)
            assert mark in reply.text, reply.text[-500:]

        return self.measure(step)

    def invoke(self, message, **fields):
        return self.request("/invoke", {"message": message, **fields}, '"status":"completed"')

    def openai(self, messages):
        return self.request("/v1/chat/completions", {"messages": messages, "stream": True}, "[DONE]")

    def mcp(self, message):
        return self.request("/mcp", tool_call(message), '"isError":false')

    def a2a(self, *parts):
        message = {
            "messageId": str(time.time()),
            "role": "ROLE_USER",
            "parts": [{"text": part} for part in parts],
        }
        return self.request("/a2a", rpc("SendStreamingMessage", message=message), "TASK_STATE_COMPLETED")

    def ag_ui(self, messages):
        body = {"threadId": str(time.time()), "runId": "1", "protocolVersion": "1.0", "messages": messages}
        return self.request("/ag-ui", body, '"RUN_FINISHED"')

    def ended(self, message):
        return self.swarm.invoke(message)["trace_id"]

    def waiting(self, width):
        """A tree in which each child waits for an approval."""
        top = self.swarm.invoke(tree(width, calls(1)), detach=True)["trace_id"]
        wait_for(lambda: len(self.swarm.run(top)["questions"]) == width, 60)
        return top

    def each(self, count, act):
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(act, range(count)))
        return self

    def with_runs(self, count):
        more, self.runs = count - self.runs, count
        return self.each(more, lambda i: self.swarm.invoke(f"Order {i}", thread_id=f"{time.time()}"))

    def with_users(self, count):
        return self.each(
            count, lambda i: self.swarm.http.post("/users", json={"name": f"u{i}"}).raise_for_status()
        )

    def with_thread(self, count):
        self.swarm.invoke(
            thread_id="long", history=[{"role": m["role"], "text": m["content"]} for m in history(count)[:-1]]
        )
        return self

    def task(self, lines):
        (self.swarm.dir / "in").mkdir()
        (self.swarm.dir / "in/n").write_text(str(lines))
        return self.ctl("task", "start", "count", "--materials", "in")

    def export(self, count):
        def step():
            self.swarm.invoke(calls(count))
            wait_for(lambda: len(collector.spans) >= count + 3)

        with Collector() as collector:
            self.swarm.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = collector.url
            self.swarm.env |= {
                "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
                "OTEL_BSP_SCHEDULE_DELAY": "10",
            }
            self.swarm.up()
            return self.measure(step)


def tool_call(message):
    return rpc("tools/call", name="lead", arguments={"message": message}, _meta={"progressToken": 1})


def piped(*messages):
    return "".join(json.dumps({**tool_call(message), "id": i}) + "\n" for i, message in enumerate(messages))


# (what, the usual size, the case). The first seven share one set of runs.
CASES = [
    ("`runs` of {}", 100, lambda s, n: s.with_runs(n).ctl("runs", "-n", n)),
    ("`runs --search` in {}", 100, lambda s, n: s.ctl("runs", "--search", "nowhere")),
    ("`audit` of {} entries", 100, lambda s, n: s.ctl("audit", "-n", n)),
    ("`logs` of {} runs", 100, lambda s, n: s.ctl("logs", "--no-follow", "--json")),
    ("A2A, ListTasks of {}", 100, lambda s, n: s.request("/a2a", rpc("ListTasks"), "totalSize")),
    ("`/metrics` after {} runs", 100, lambda s, n: s.request("/metrics", None, "agentd_up")),
    ("`prune` of {} runs", 100, lambda s, n: s.ctl("prune", "--older-than", "0s")),
    ("`user list` of {}", 100, lambda s, n: s.with_users(n).ctl("user", "list")),
    ("`invoke`, a message of {} kB", 40, lambda s, n: s.ctl("invoke", input=text(n))),
    ("`invoke`, an answer of {} words", 5000, lambda s, n: s.ctl("invoke", answer(n))),
    ("`invoke`, {} tool calls", 200, lambda s, n: s.ctl("invoke", calls(n))),
    ("`invoke`, {} handoffs at once", 100, lambda s, n: s.ctl("invoke", tree(n))),
    ("`invoke --continue`, {} messages", 300, lambda s, n: s.with_thread(n).ctl("invoke", "-c", "And?")),
    ("`attach`, {} handoffs", 50, lambda s, n: s.ctl("attach", s.ended(tree(n)))),
    ("`attach`, {} questions", 30, lambda s, n: s.ctl("attach", s.waiting(n), status=3)),
    ("`cancel`, {} waiting handoffs", 50, lambda s, n: s.ctl("cancel", s.waiting(n))),
    ("`trace`, {} handoffs", 50, lambda s, n: s.ctl("trace", s.ended(tree(n)))),
    ("`trace --json`, {} tool calls", 200, lambda s, n: s.ctl("trace", "--json", s.ended(calls(n)))),
    ("`task start`, a log of {} lines", 30_000, Subject.task),
    ("`mcp`, {} calls", 50, lambda s, n: s.ctl("mcp", input=piped(*["Hello"] * n))),
    ("`mcp`, a message of {} kB", 40, lambda s, n: s.ctl("mcp", input=piped(text(n)))),
    ("/invoke, an answer of {} words from a child", 5000, lambda s, n: s.invoke(f"handoff leaf {answer(n)}")),
    ("OpenAI, a history of {} messages", 300, lambda s, n: s.openai(history(n))),
    ("OpenAI, {} parts", 2000, lambda s, n: s.openai(said([{"type": "text", "text": "A part."}] * n))),
    ("OpenAI, an answer of {} words", 5000, lambda s, n: s.openai(said(answer(n)))),
    ("OpenAI, {} tool calls", 200, lambda s, n: s.openai(said(calls(n)))),
    ("MCP, {} handoffs", 50, lambda s, n: s.mcp(tree(n))),
    ("MCP, an answer of {} words", 5000, lambda s, n: s.mcp(answer(n))),
    ("A2A, {} parts", 2000, lambda s, n: s.a2a(*["A part."] * n)),
    ("A2A, an answer of {} words", 5000, lambda s, n: s.a2a(answer(n))),
    ("A2A, {} tool calls", 200, lambda s, n: s.a2a(calls(n))),
    ("AG-UI, a history of {} messages", 300, lambda s, n: s.ag_ui(history(n))),
    ("AG-UI, {} tool calls", 200, lambda s, n: s.ag_ui(said(calls(n)))),
    ("AG-UI, {} handoffs", 50, lambda s, n: s.ag_ui(said(tree(n)))),
    ("OTLP, a run of {} spans", 200, Subject.export),
]


def costs(scratch, env, times):
    swarm = Swarm(scratch / str(times), "process", env, RELEASE_BIN)
    try:
        swarm.up(AGENTS, tasks=TASKS)
        subject = Subject(swarm)
        return [case(subject, size * times) for _, size, case in CASES]
    finally:
        swarm.close()


def measure(scratch):
    with mock_model() as env:
        usual, tenfold = costs(scratch, env, 1), costs(scratch, env, 10)
    memory = []
    for (what, size, _), (ms, mb), (big_ms, big_mb) in zip(CASES, usual, tenfold, strict=True):
        what, baseline = what.format(f"{size * 10:,}"), f"10 × that of {size:,}"
        yield Figure(f"CPU: {what}", big_ms, "ms", ms * 10, baseline, at_most=GOAL)
        memory.append(
            Figure(f"memory, where it grows most: {what}", big_mb, "MB", mb * 10, baseline, at_most=GOAL)
        )
    yield max(memory, key=lambda figure: figure.score)
