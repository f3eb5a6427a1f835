"""A swarm with some of everything that the front store keeps."""

from tests.support import tasks
from tests.support.model_server import say
from tests.support.swarm import agent
from tests.support.swarm_state import agent_dir
from tests.support.tool_calls import use
from tests.support.users import add_user, trail, with_token


def front_store_of(swarm):
    """In the process runtime."""
    return agent_dir(swarm).parent / "front/front.db"


def write_team(swarm, *names):
    """`dev`, which does the Tasks, comes last."""
    team = {name: agent(name, toolsets=[{"type": "memory"}]) for name in (*names, "dev")}
    team["dev"]["workspace"] = "private"
    return swarm.write(team, tasks={"report": tasks.task("dev", "echo done > out", outputs=["out"])})


def fill(swarm, model, first):
    """Returns the tokens of a user and of one who has been removed."""
    tokens = {name: add_user(swarm, name, "dev").token for name in ("alice", "bob")}
    swarm.ctl("user", "remove", "bob")
    swarm.ctl("task", "create", "later", "-a", "dev", "--run", "true")
    assert tasks.do(swarm, "report")["status"] == "completed"
    use(swarm, model, "add_memory", memory="Tea, not coffee", by=first)
    model.on(first, lambda _: say("ok"))
    swarm.invoke()
    return tokens


def look(swarm, model, tokens):
    entries = [entry for entry in trail(swarm) if entry["action"] != "refused"]
    assert len({entry["id"] for entry in entries}) == len(entries)
    return {
        "audit": {entry["id"]: entry for entry in entries},
        "users": swarm.http.get("/users").json(),
        "admitted": {
            name: with_token(swarm, token).http.get("/me").is_success for name, token in tokens.items()
        },
        "tasks": [task["name"] for task in swarm.http.get("/tasks").json()["tasks"]],
        "outputs": {
            run["id"]: tasks.output(swarm, run, "out") for run in swarm.http.get("/task-runs").json()["runs"]
        },
        "memories": use(swarm, model, "get_memories", by="dev"),
    }


def assert_kept(before, after):
    """The audit trail may have grown."""
    assert before["admitted"] == {"alice": True, "bob": False} and "Tea" in before["memories"]
    assert {**after, "audit": {id: after["audit"].get(id) for id in before["audit"]}} == before
