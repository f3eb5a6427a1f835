"""Requests made up from /openapi.json, valid and not: none may get a 5xx or an undescribed reply."""

import subprocess
from pathlib import Path

import pytest

from tests.support import tasks
from tests.support.adapters import start_team, think, uses
from tests.support.model_server import say
from tests.support.swarm import ROOT
from tests.support.teams import transfer
from tests.support.users import add_user

ENVIRONMENT = ROOT / "build/schemathesis"
ENDLESS = "GET /activity"
CHECKS = """
    # A schema cannot say which names exist, or that a chat ends with the user.
    [checks]
    enabled = true
    positive_data_acceptance.enabled = false

    # JSON-RPC gives its errors with status 200.
    [[operations]]
    include-path = "/a2a"
    checks.negative_data_rejection.enabled = false
"""


def made_up_names(swarm, model):
    """Gives the settings, and the operations to skip: a made-up Task's steps are never run."""
    return "", "POST /tasks/{name}/runs"


def real_names(swarm, model):
    """Likewise, with path parameters that find something, which nothing may then remove or replace."""
    model.script("lead", [transfer("writer"), say("done")])
    uses(model, "editor", think())
    add_user(swarm, "writer")
    settings = f"""
        [parameters]
        "path.trace_id" = "{swarm.invoke()["trace_id"]}"
        "path.id" = "{tasks.do(swarm, "writer")["id"]}"
        "path.name" = "writer"
        "path.model" = "writer"
        "path.path" = "out"
        "path.endpoint" = "writer"

        [[operations]]
        include-path = "/questions/{{id}}"
        parameters = {{ "path.id" = "{swarm.invoke(agent="editor")["questions"][0]["id"]}" }}
    """
    return settings, "DELETE .*|POST /(prune|sweep|tasks)"


@pytest.mark.parametrize("prepare", [made_up_names, real_names])
def test_no_server_error_and_no_mismatch(swarm, model, tmp_path, prepare):
    requirements = Path(__file__).with_name("schemathesis.txt")
    subprocess.run([ROOT / "scripts/make-venv", ENVIRONMENT, requirements], check=True)
    task = tasks.task("writer", "echo done > out", outputs=["out"])
    start_team(swarm, model, tasks={"writer": task}, triggers=[{"type": "webhook", "endpoint": "/writer"}])
    settings, skipped = prepare(swarm, model)
    (tmp_path / "schemathesis.toml").write_text(settings + CHECKS)
    command = [
        *(ENVIRONMENT / "bin/st", "run", f"{swarm.url}/openapi.json"),
        *("--header", f"Authorization: Bearer {swarm.token}"),
        *("--exclude-name-regex", f"^({ENDLESS}|{skipped})$"),
        *("--seed", "1", "--max-examples", "40", "--max-redirects", "0", "--request-timeout", "90"),
        *("--phases", "examples,coverage,fuzzing", "--generation-database", "none", "--no-color"),
        *("--suppress-health-check", "all", "--continue-on-failure"),
    ]
    assert subprocess.run(command, cwd=tmp_path, env={"PATH": "/usr/bin:/bin"}).returncode == 0
    assert all(row["healthy"] and not row["restarts"] for row in swarm.json("status")["agents"])
