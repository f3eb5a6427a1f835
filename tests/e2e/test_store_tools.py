import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import httpx
import pytest

from tests.support.model_server import Gate, call, calls, say
from tests.support.tool_use import assert_failed, ninetrix_agent, text_of, tool_user, use

SHARED_TODO = {"type": "todo", "shared": True}


def memories(result):
    return [(entry["id"], entry["memory"]) for entry in json.loads(text_of(result))]


@pytest.mark.slow("docker")
def test_shared_stores_span_agents_and_outlive_down(any_swarm, model):
    swarm = any_swarm
    agents = {
        "root": tool_user("root", SHARED_TODO, {"type": "memory"}),
        "one": tool_user("one", SHARED_TODO, {"type": "memory", "path": "./team.db"}),
        "two": tool_user("two", {"type": "todo"}, {"type": "memory", "path": "team.db"}),
    }
    swarm.up(agents)
    run = partial(use, swarm, model)

    run("root", call("create_todos", descriptions=["plan", 'it\'s "built"']), yolo=False)
    updated, unknown, created, listed = run(
        "one",
        call("update_todos", updates=[{"id": "todo_1", "status": "completed"}]),
        call("update_todos", updates=[{"id": id, "status": "completed"} for id in ["todo_9", "todo_2x"]]),
        call("create_todo", description="test"),
        call("list_todos"),
        yolo=False,
    )
    assert text_of(updated) == "todo_1 [completed] plan\n" and text_of(created) == "todo_3 [pending] test\n"
    assert_failed(unknown, "todo_9")
    todos = 'todo_1 [completed] plan\ntodo_2 [pending] it\'s "built"\ntodo_3 [pending] test\n'
    assert text_of(listed) == todos

    run("two", call("create_todo", description="mine"), thread_id="a")
    assert text_of(run("two", call("list_todos"), thread_id="a")[0]) == "todo_1 [pending] mine\n"
    assert text_of(run("two", call("list_todos"), thread_id="b")[0]) == "No todos."

    run("one", *(call("add_memory", memory=text, category="Fact") for text in ["Émile likes tea", "b", "c"]))
    *changed, gone, found, by_category = run(
        "two",
        call("update_memory", id="2", memory="B"),
        call("delete_memory", id="3"),
        call("add_memory", memory="d", category=None),
        call("update_memory", id="3", memory="back"),
        call("search_memories", query="TEA émile"),
        call("search_memories", category="fact"),
    )
    assert all(map(text_of, changed))
    assert_failed(gone, "no memory")
    assert memories(found) == [("1", "Émile likes tea")] and len(memories(by_category)) == 2

    swarm.ctl("down")
    swarm.up()
    assert text_of(run("root", call("list_todos"))[0]) == todos
    assert memories(run("one", call("get_memories"))[0]) == [("1", "Émile likes tea"), ("2", "B"), ("4", "d")]
    assert text_of(run("root", call("get_memories"))[0]) == "No memories found."

    for name in ["root", "one"]:
        model.script(name, [calls(call("create_todo", description="more")), say("done")])
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: swarm.invoke(agent=name), ["root", "one"] * 8))
    ids = [line.split()[0] for line in text_of(run("one", call("list_todos"))[0]).splitlines()]
    assert ids == [f"todo_{n}" for n in range(1, 20)]


def test_an_agent_reaches_only_its_stores_and_a_repeated_call_adds_nothing(swarm, model):
    swarm.up({"root": tool_user("root", {"type": "memory"}), "one": tool_user("one", SHARED_TODO)})
    specs = [json.loads(path.read_text()) for path in swarm.home.rglob("spec.json")]
    token = next(spec["front"]["token"] for spec in specs if spec["name"] == "one")
    with httpx.Client(
        base_url=swarm.url, headers={"Authorization": f"Bearer {token}"}, trust_env=False
    ) as member:
        adding = {"store": "todo", "call": "c1", "add": [{"description": "once", "status": "pending"}]}
        first, again = (member.post("/stores", json=adding).json() for _ in range(2))
        assert first == again == [{"description": "once", "status": "pending", "number": 1}]
        for store in ["memory", "results", "own:memory"]:
            assert member.post("/stores", json={"store": store, "call": "c2"}).status_code == 403
        assert member.post("/stores", json={**adding, "add": ["text"]}).status_code == 400
        assert member.post("/invoke", json={"message": "go"}).status_code == 403
    assert text_of(use(swarm, model, "one", call("list_todos"))[0]) == "todo_1 [pending] once\n"

    # A call waits for an entry agent that is restarting.
    gate = Gate()
    model.script("one", [calls(call("create_todo", description="late"), chunks=("Now.", gate)), say("done")])
    run = swarm.invoke(agent="one", detach=True)
    gate.wait_reached()
    os.kill(swarm.pid("root"), signal.SIGKILL)
    gate.open()
    assert swarm.wait(run["trace_id"])["status"] == "completed"
    assert text_of(model.requests("one")[-1].results[0]) == "todo_2 [pending] late\n"


def test_ninetrix_memory_is_each_agents_own(swarm, model):
    swarm.up({name: ninetrix_agent(name, "memory") for name in ["first", "second"]})
    saved, found, today, long_ago, vague, summary = use(
        swarm,
        model,
        "second",
        call("memory_save", content="The sky is blue"),
        call("memory_search", query="Sky"),
        call("memory_recall"),
        call("memory_recall", date="2001-01-01"),
        call("memory_recall", date="last week"),
        call("memory_summary"),
        yolo=False,
    )
    assert text_of(saved) and memories(found) == memories(today) == [("1", "The sky is blue")]
    assert text_of(long_ago) == "No memories found."
    assert_failed(vague, "YYYY-MM-DD")
    assert json.loads(text_of(summary))["by_category"] == {"facts": 1}
    assert text_of(use(swarm, model, "first", call("memory_search", query="sky"))[0]) == "No memories found."
