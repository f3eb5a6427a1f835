import json

from tests.support.model_server import call, calls, say
from tests.support.swarm import wait_for
from tests.support.tool_use import assert_failed, ninetrix_agent, text_of, tool_user, use, web_site

FILES, SHELL = {"type": "filesystem"}, {"type": "shell"}


def write(path):
    return call("write_file", path=path, content="x")


def hand_to(name):
    return call("transfer_task", agent=name, task="go on", expected_output="")


def settle(swarm, question, **verdict):
    return swarm.http.post(f"/questions/{question['id']}", json=verdict).status_code


def questions_of(swarm, run, count=1):
    def asked():
        questions = swarm.run(run["trace_id"])["questions"]
        return len(questions) == count and questions

    return wait_for(asked, what=f"{count} questions")


def start(swarm, model, name, *made, **fields):
    """A run that stops to ask."""
    model.script(name, [calls(*made), say("done")])
    run = swarm.invoke(agent=name, **fields)
    assert run["status"] == "waiting", run
    return run


def results_of(swarm, model, name, run):
    assert swarm.wait(run["trace_id"])["status"] == "completed"
    return model.requests(name)[-1].results


def test_an_approval_from_two_levels_down_reaches_the_top(swarm, model):
    agents = {"root": tool_user("root", sub_agents=["mid"], permissions={"allow": ["shell"]})}
    agents |= {"mid": tool_user("mid", sub_agents=["ops"]), "ops": tool_user("ops", SHELL)}
    swarm.up(agents)
    command = "echo once >> ran.txt"
    model.script("mid", [calls(hand_to("ops")), say("done")])
    model.script("ops", [calls(call("shell", cmd=command)), say("done")])

    run = start(swarm, model, "root", hand_to("mid"))
    (question,) = run["questions"]
    assert (question["agent"], question["tool"], question["arguments"]) == ("ops", "shell", {"cmd": command})
    assert settle(swarm, question, approve=True) == 200
    assert text_of(results_of(swarm, model, "ops", run)[0])
    assert [len(model.requests(name)) for name in agents] == [2, 2, 2]

    run = start(swarm, model, "root", hand_to("mid"))
    assert settle(swarm, run["questions"][0], approve=False, reason="not today") == 200
    assert_failed(results_of(swarm, model, "ops", run)[0], "not today")
    assert (swarm.dir / "ran.txt").read_text() == "once\n"

    use(swarm, model, "root", hand_to("mid"), yolo=True)
    assert (swarm.dir / "ran.txt").read_text() == "once\nonce\n"


def test_two_approvals_at_once_and_always(swarm, model):
    rules = {"deny": ["write_file:path=never*"]}
    swarm.up({name: tool_user(name, FILES, permissions=rules) for name in ["root", "other"]})
    run = start(swarm, model, "root", write("a.txt"), write("b.txt"))
    first, second = sorted(questions_of(swarm, run, 2), key=lambda question: question["arguments"]["path"])
    assert first["id"] != second["id"]
    assert [settle(swarm, second, approve=False), settle(swarm, second, approve=True)] == [200, 409]
    assert [settle(swarm, first, approve=True), settle(swarm, first, approve=False)] == [200, 409]
    assert [bool(result.failed) for result in results_of(swarm, model, "root", run)] == [False, True]
    assert [path.name for path in swarm.dir.glob("*.txt")] == ["a.txt"]

    run = start(swarm, model, "root", write("c.txt"), thread_id="t")
    settle(swarm, run["questions"][0], approve=True, always=True)
    swarm.wait(run["trace_id"])
    granted, denied = use(swarm, model, "root", write("d.txt"), write("never"), yolo=False, thread_id="t")
    assert text_of(granted)
    assert_failed(denied, "denied")
    start(swarm, model, "root", call("create_directory", paths=["e"]), thread_id="t")
    start(swarm, model, "root", write("f.txt"), thread_id="another")
    start(swarm, model, "other", write("g.txt"), thread_id="t")
    assert sorted(path.name for path in swarm.dir.glob("*.txt")) == ["a.txt", "c.txt", "d.txt"]


def test_rules_hold_under_yolo_and_across_chained_commands(swarm, model):
    rules = {
        "allow": ["shell:cmd=echo *", "write_file:path=out/*"],
        "ask": ["write_file", "read_file:path=private*"],
        "deny": ["shell:cmd=touch *", "transfer_task:agent=barred"],
    }
    agents = {"root": tool_user("root", FILES, SHELL, sub_agents=["helper", "barred"])}
    agents |= {
        "helper": tool_user("helper", SHELL, permissions={"deny": ["bash"]}),
        "barred": tool_user("barred"),
    }
    swarm.up(agents, permissions=rules)

    allowed = [call("shell", cmd="echo a && echo b"), write("out/a"), hand_to("helper")]
    assert all(map(text_of, use(swarm, model, "root", *allowed, yolo=False)))
    for command in ["echo a; mkdir made", "echo $(mkdir made)", "echo a > made"]:
        start(swarm, model, "root", call("shell", cmd=command))
    for asked in [write("out/../made"), call("read_file", path="./private.txt")]:
        start(swarm, model, "root", asked, yolo=True)

    *denied, unruled = use(
        swarm,
        model,
        "root",
        call("shell", cmd="echo a; touch made"),
        call("shell", cmd="t=touch; $t made"),
        call("run_background_job", cmd="touch made"),
        hand_to("barred"),
        call("shell", cmd="pwd"),
        yolo=True,
    )
    for result in [*denied, *use(swarm, model, "helper", call("run_background_job", cmd="echo a"))]:
        assert_failed(result, "denied")
    assert text_of(unruled) and not (swarm.dir / "made").exists() and not model.requests("barred")


def test_questions_for_the_user(swarm, model):
    swarm.up({"root": tool_user("root", {"type": "user_prompt"})})
    schema = {"type": "object", "properties": {"size": {"type": "integer"}}}
    run = start(
        swarm, model, "root", call("user_prompt", message="Which?", title="Size", schema=schema), yolo=True
    )
    (question,) = run["questions"]
    assert (question["kind"], question["message"], question["schema"]) == ("input", "Size\nWhich?", schema)
    assert settle(swarm, question, answer={"size": 3}) == 200
    assert json.loads(text_of(results_of(swarm, model, "root", run)[0])) == {"size": 3}

    run = start(swarm, model, "root", call("user_prompt", message="Which?"))
    settle(swarm, run["questions"][0], approve=False)
    assert results_of(swarm, model, "root", run)[0].failed


def test_human_approval_asks_and_notifies(swarm, model):
    with web_site() as site:
        site.pages["/hook"] = "ok"
        governance = {"human_approval": {"actions": ["write_file"], "notify_url": f"{site.url}/hook"}}
        swarm.up({"solo": ninetrix_agent("solo", "filesystem", "memory", "ask_user", governance=governance)})
        assert text_of(use(swarm, model, "solo", call("memory_save", content="x"), yolo=False)[0])

        run = start(swarm, model, "solo", write("a.txt"), yolo=True)
        notice = json.loads(wait_for(lambda: site.seen)[0].body)
        assert (notice["agent"], notice["tool"], notice["trace_id"]) == (
            "solo",
            "write_file",
            run["trace_id"],
        )
        assert notice["args"] == {"path": "a.txt", "content": "x"}
        swarm.ctl("approve", run["questions"][0]["id"])
        assert text_of(results_of(swarm, model, "solo", run)[0])

        run = start(swarm, model, "solo", call("ask_user", question="Colour?"))
        swarm.ctl("answer", run["questions"][0]["id"], "blue")
        assert text_of(results_of(swarm, model, "solo", run)[0]) == "blue"
