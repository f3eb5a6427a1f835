"""Requests made up from /openapi.json, valid and not: none may get a 5xx or an undescribed reply."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.support.doors import start_team, think, token_of_user, uses
from tests.support.model_server import say
from tests.support.swarm import ROOT
from tests.support.teams import transfer

ENVIRONMENT = ROOT / "build/schemathesis"
# A schema cannot say which names exist, or that a chat ends with the user, so what fits it may be refused.
LEFT_OUT = "positive_data_acceptance"


def real_names(swarm, model):
    """Values for path parameters under which there is something to find."""
    model.script("lead", [transfer("writer"), say("done")])
    trace_id = swarm.invoke()["trace_id"]
    uses(model, "editor", think())
    question = swarm.invoke(agent="editor")["questions"][0]["id"]
    token_of_user(swarm, "writer")
    names = {"trace_id": trace_id, "model": "writer", "name": "writer", "id": question}
    return {f"path.{key}": value for key, value in names.items()}


@pytest.mark.parametrize("known", [False, True], ids=["made-up names", "real names"])
def test_no_server_error_and_no_mismatch(swarm, model, tmp_path, known):
    requirements = Path(__file__).with_name("schemathesis.txt")
    subprocess.run([ROOT / "scripts/make-venv", ENVIRONMENT, requirements], check=True)
    start_team(swarm, model)
    names = real_names(swarm, model) if known else {}
    settings = "".join(f'"{key}" = {json.dumps(value)}\n' for key, value in names.items())
    (tmp_path / "schemathesis.toml").write_text(f"[parameters]\n{settings}")
    command = [
        *(ENVIRONMENT / "bin/st", "run", f"{swarm.url}/openapi.json"),
        *(
            "--header",
            f"Authorization: Bearer {swarm.token}",
            "--checks",
            "all",
            "--exclude-checks",
            LEFT_OUT,
        ),
        *("--seed", "1", "--max-examples", "40", "--max-redirects", "0", "--request-timeout", "20"),
        *("--phases", "examples,coverage,fuzzing", "--generation-database", "none", "--no-color"),
        *("--suppress-health-check", "all", "--continue-on-failure"),
        *(("--exclude-path-regex", "^/(prune|sweep)$", "--exclude-method", "DELETE") if known else ()),
    ]
    done = subprocess.run(
        command, cwd=tmp_path, env={"PATH": "/usr/bin:/bin"}, capture_output=True, text=True
    )
    print(done.stdout, done.stderr)
    assert done.returncode == 0
    assert all(row["healthy"] and not row["restarts"] for row in swarm.json("status")["agents"])
