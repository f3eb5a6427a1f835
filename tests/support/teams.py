"""Replies and agents that several tests of delegation use."""

import os
import signal

from tests.support.model_server import call, calls
from tests.support.swarm import agent, wait_for


def transfer(to, message="do it", **options):
    return calls(call("transfer_to_agent", agent=to, message=message), **options)


def fan_out(*names, **options):
    transfers = [{"agent": name, "message": f"part {i}"} for i, name in enumerate(names)]
    return calls(call("transfer_to_agents_parallel", transfers=transfers), **options)


def shell(command, **options):
    return calls(call("shell", cmd=command, timeout=300), **options)


def shell_agent(name, asks=False, **keys):
    permissions = {} if asks else {"permissions": {"allow": ["shell"]}}
    return agent(name, toolsets=[{"type": "shell"}], **permissions, **keys)


def kill(swarm, name):
    """kill -9, and waits until the agent serves again."""
    pid = wait_for(lambda: swarm.pid(name))
    os.kill(pid, signal.SIGKILL)
    wait_until_back(swarm, name, pid)


def wait_until_back(swarm, name, old_pid):
    def is_back():
        row = next(row for row in swarm.json("status", status=None)["agents"] if row["name"] == name)
        return row["healthy"] and row["pid"] != old_pid

    wait_for(is_back, 60, f"{name} to restart")
