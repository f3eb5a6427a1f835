"""The mcp toolset against servers on the official SDK."""

import json
import subprocess

from tests.support.peers import Caller, python_in, sdk_http_server, with_peers
from tests.support.swarm import agent, wait_for


def check_calls(use, name, protocol):
    # Over modern HTTP the SDK refuses a call whose Mcp-Param-Name header is not this argument.
    assert use(f"{name}_greet", name=" Zoë ") == "Hello,  Zoë "
    assert use(f"{name}_picture") == "[image: image/png, 3 KiB, not shown]"
    trace_id = use.start(f"{name}_about")
    about = json.loads(use.result(trace_id))
    assert about["protocol"] == protocol
    assert about["traceparent"].startswith(f"00-{trace_id}-") and len(about["traceparent"]) == 55


def check_list_changes(use, name):
    assert use(f"{name}_grow", name=f"new_in_{name}") == "ok"
    wait_for(lambda: f"{name}_new_in_{name}" in use.offered(), what=f"{name}'s new tool")
    assert use(f"{name}_new_in_{name}") == "grown"


def check_progress_and_cancel(use, name):
    trace_id = use.start(f"{name}_wait", key=name)
    wait_for(
        lambda: f"wait is at 1 of 2 halfway through {name}" in use.swarm.logs(), what=f"{name}'s progress"
    )
    use.swarm.http.post(f"/runs/{trace_id}/cancel").raise_for_status()
    wait_for(lambda: use(f"{name}_state", key=name) == "cancelled", what=f"{name} to be cancelled")


def check_elicitation(use, name):
    first = use.start(f"{name}_book")
    question = use.question(first)
    assert question["message"] == f"MCP server {name} asks: How many guests?"
    assert question["schema"]["required"] == ["count"]
    second = use.start(f"{name}_book")
    use.settle(use.question(second), approve=False)
    assert use.result(second) == "decline"
    use.settle(question, answer={"count": 4})
    assert use.result(first) == "table for 4"


def test_both_eras_over_every_transport(swarm, model):
    with sdk_http_server("current") as current, sdk_http_server("legacy") as legacy:
        servers = {
            "stdio": ("2026-07-28", python_in("current", "/servers/sdk_server.py", "stdio")),
            "http": ("2026-07-28", {"remote": {"url": f"{current}/mcp", "transport_type": "streamable"}}),
            "sse": ("2025-11-25", {"remote": {"url": f"{current}/sse", "transport_type": "sse"}}),
            "oldstdio": ("2025-11-25", python_in("legacy", "/servers/sdk_server.py", "stdio")),
            "oldhttp": ("2025-11-25", {"remote": {"url": f"{legacy}/mcp"}}),
            "oldsse": ("2025-11-25", {"remote": {"url": f"{legacy}/sse"}}),
        }
        swarm.up(with_peers(*({"type": "mcp", "name": name, **keys} for name, (_, keys) in servers.items())))
        use = Caller(swarm, model)
        assert use.missing() == []
        for name, (protocol, _) in servers.items():
            check_calls(use, name, protocol)
            check_list_changes(use, name)
            check_progress_and_cancel(use, name)
            check_elicitation(use, name)
        assert "Greet before you count." in model.requests()[-1].system

        # Here a question does not say which of two runs it is for, so neither is asked.
        use.start("oldstdio_wait", key="other")
        wait_for(lambda: use("oldstdio_state", key="other") == "waiting")
        assert use("oldstdio_book") == "cancel"

        # Only the server's hint lets a tool run unasked.
        assert swarm.invoke(json.dumps([["http_greet", {"name": "x"}]]))["status"] == "completed"
        assert swarm.invoke(json.dumps([["http_about", {}]]))["status"] == "waiting"
    wait_for(lambda: len(use.missing()) == 4, what="the status to name the servers that have gone")
    assert use("stdio_greet", name="still") == "Hello, still"


def test_the_time_and_git_servers(any_swarm, model):
    def git(*args):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        return subprocess.check_output(["git", *identity, *args], cwd=any_swarm.dir, text=True)

    git("init", "-q")
    git("commit", "-q", "--allow-empty", "-m", "The first commit")
    (any_swarm.dir / "notes.txt").write_text("new\n")
    any_swarm.up(
        with_peers(
            {"type": "mcp", **python_in("current", "-m", "mcp_server_time")},
            {"type": "mcp", **python_in("current", "-m", "mcp_server_git"), "tools": ["git_log", "git_add"]},
        )
    )
    use = Caller(any_swarm, model)
    assert sorted(use.offered()) == ["convert_time", "get_current_time", "git_add", "git_log"]
    converted = use("convert_time", source_timezone="UTC", time="12:00", target_timezone="Asia/Tokyo")
    assert "T21:00:00+09:00" in converted
    assert "Nowhere" in use("get_current_time", timezone="Nowhere/Land")
    assert "The first commit" in use("git_log", repo_path=".")
    use("git_add", repo_path=".", files=["notes.txt"])
    assert "A  notes.txt" in git("status", "--short")


def test_a_container_reaches_a_server_on_the_hosts_loopback(docker_swarm, model):
    with sdk_http_server("current") as url:
        toolsets = [{"type": "mcp", "name": way, "remote": {"url": f"{url}/{way}"}} for way in ("mcp", "sse")]
        docker_swarm.up({"root": agent("root", toolsets=toolsets)})
        use = Caller(docker_swarm, model)
        assert [use("mcp_greet", name="a"), use("sse_greet", name="b")] == ["Hello, a", "Hello, b"]
