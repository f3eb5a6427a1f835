"""The CPU time of loading as a file grows, and what it costs to refuse a file past each stated limit."""

import json
import os
import resource
import subprocess

from tests.bench import Figure
from tests.support.swarm import RELEASE_BIN, agent

MEMORY_CAP = 200 * 2**20
# From a count to the keys of an agent.
LISTS = {
    "schedules": lambda n: {
        "triggers": [{"type": "schedule", "cron": f"{i % 60} * * * *"} for i in range(n)]
    },
    "webhooks": lambda n: {"triggers": [{"type": "webhook", "endpoint": f"/{i}"} for i in range(n)]},
    "MCP servers": lambda n: {"toolsets": [{"type": "mcp", "command": f"server{i}"} for i in range(n)]},
    "unset variables": lambda n: {"instruction": " ".join(f"${{env.UNSET{i}}}" for i in range(n))},
}


def validate(path, status):
    """Returns the CPU seconds and the peak memory in MB, under a cap on memory."""
    # A child's peak memory starts at its parent's, so GNU time stands between this process and swarmctl.
    command = ["prlimit", f"--as={MEMORY_CAP}", "/usr/bin/time", "-q", "-f", "%M"]
    command += [RELEASE_BIN / "swarmctl", "validate", "--json", path]
    start = children_cpu_seconds()
    done = subprocess.run(
        command, capture_output=True, env={**os.environ, "AGENTFILE_HOME": str(path.parent)}
    )
    assert done.returncode == status, done.stdout + done.stderr
    assert status == 0 or b"limit" in done.stdout
    return children_cpu_seconds() - start, int(done.stderr) / 1000


def children_cpu_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def list_ms(path, keys):
    path.write_text(json.dumps({"agents": {"root": agent("root", **keys)}}, indent=1))
    return min(validate(path, 0)[0] for _ in range(3)) * 1000


def loading_ms(path, count, fan_out):
    names = [f"agent{i}" for i in range(count)]
    agents = {
        name: agent(
            name,
            instruction="Do your part of the work, and say what you did. " * 40,
            sub_agents=[names[(i + step) % count] for step in range(1, min(fan_out + 1, count))],
            toolsets=[{"type": "filesystem"}, {"type": "mcp", "command": "server", "args": ["--stdio"]}],
        )
        for i, name in enumerate(names)
    }
    path.write_text(json.dumps({"agents": agents}, indent=2))
    return min(validate(path, 0)[0] for _ in range(9)) * 1000


def measure(scratch):
    path = scratch / "agentfile.yaml"
    small, large = loading_ms(path, 25, 5), loading_ms(path, 250, 5)
    yield Figure("validate 250 agents with 5 links each", large, "ms", small, "25 agents", at_most=10)
    yield Figure("validate 250 agents that all call one another", loading_ms(path, 250, 250), "ms")
    for what, keys in LISTS.items():
        small, large = list_ms(path, keys(500)), list_ms(path, keys(5000))
        yield Figure(f"validate 5,000 {what}: CPU", large, "ms", small, "500", at_most=10)
    aliases = "".join(f"l{i + 1}: &l{i + 1} [{f'*l{i},' * 9}]\n" for i in range(12))
    oversize = {
        "200 MB": "# padding\n" * 20_000_000,
        "a million levels": "[" * 1_000_000,
        "nested aliases": "l0: &l0 text\n" + aliases,
        "a long text under many aliases": f"a: &a {'x' * 2**20}\nb: [{'*a,' * 100_000}]",
        "2 million nodes": "[" + "a," * 2_000_000 + "]",
        "50,000 agents": "agents:\n"
        + "".join(f"  a{i}: {{model: a/b, sub_agents: [a1, a2, a3]}}\n" for i in range(50_000)),
    }
    for what, text in oversize.items():
        path.write_text(text)
        seconds, megabytes = validate(path, 2)
        yield Figure(f"refuse a file of {what}: CPU", seconds, "s", at_most=1)
        yield Figure(f"refuse a file of {what}: memory", megabytes, "MB", at_most=100)
