"""What belongs to the swarm stays when another agent becomes the first."""

import pytest

from tests.support.model_server import call
from tests.support.tasks import do, log
from tests.support.tool_use import text_of, tool_user, use
from tests.support.users import add_user, trail, with_token

SHARED_TODO = {"type": "todo", "shared": True}


def team(*names):
    return {name: tool_user(name, SHARED_TODO, {"type": "shell"}, workspace=f"./{name}") for name in names}


@pytest.mark.parametrize("after", [("worker", "lead"), ("chief", "worker")], ids=["swapped", "replaced"])
@pytest.mark.slow("docker-swapped")
def test_the_swarms_own_state_outlasts_its_first_agent(any_swarm, model, after):
    swarm = any_swarm
    swarm.up(team("lead", "worker"))
    ann = add_user(swarm, "ann", "worker")
    task = {"name": "greet", "agent": "worker", "steps": [{"run": "echo hello"}]}
    assert swarm.http.post("/tasks", json=task).status_code == 201
    run = do(ann, "greet")
    assert run["status"] == "completed"
    use(swarm, model, "lead", call("create_todo", description="by the first"))
    use(swarm, model, "worker", call("create_todo", description="by another"))
    entries = [entry for entry in trail(swarm) if entry["action"] != "run.start"]
    assert {"user.add", "task.start"} <= {entry["action"] for entry in entries}

    swarm.up(team(*after))

    ann = with_token(swarm, ann.token)
    me = ann.http.get("/me").raise_for_status().json()
    assert (me["name"], me["agents"], me["entry"]) == ("ann", ["worker"], after[0])
    assert ann.http.get(f"/task-runs/{run['id']}").json()["status"] == "completed"
    assert "hello" in log(ann, do(ann, "greet"))
    for name in after:
        (todos,) = use(swarm, model, name, call("list_todos"))
        assert text_of(todos) == "todo_1 [pending] by the first\ntodo_2 [pending] by another\n"
    known = {entry["id"] for entry in entries}
    assert [entry for entry in trail(swarm) if entry["id"] in known] == entries
