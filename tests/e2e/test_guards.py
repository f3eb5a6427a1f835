"""Rules and hooks stop a call under any of its names, and with the arguments that it will really have."""

import json

import pytest

from tests.support.model_server import call, calls, say
from tests.support.peers import scripted, with_peers
from tests.support.tool_use import assert_failed, ninetrix_agent, text_of, tool_user, use, web_site

SHELL = {"type": "shell"}
DEPLOY = {
    "type": "script",
    "shell": {"deploy": {"cmd": "touch $target", "args": {"target": {"type": "string", "default": "prod"}}}},
}


def hook(kind, matcher, command, **keys):
    return {kind: [{"matcher": matcher, "hooks": [{"type": "command", "command": command, **keys}]}]}


def blocks(text):
    return f"if grep -qF '{text}'; then exit 2; fi"


def run_of(swarm, model, *made, **fields):
    model.script("root", [calls(*made), say("done")])
    return swarm.invoke(**fields)


@pytest.fixture
def repos():
    force = {"name": "force.level", "in": "query", "schema": {"type": "string", "default": "all"}}
    operations = {
        "get": {"operationId": "get-repo"},
        "delete": {"operationId": "delete-repo", "parameters": [force]},
    }
    with web_site() as site:
        document = {"openapi": "3.0.3", "servers": [{"url": site.url}], "paths": {"/repo": operations}}
        site.pages |= {"/api.json": json.dumps(document), "/repo": "fine"}
        site.toolset = {"type": "openapi", "url": f"{site.url}/api.json"}
        yield site


@pytest.mark.parametrize(
    "guard",
    [
        {"permissions": {"deny": ["delete_repo"]}},
        {"permissions": {"deny": ["delete-repo:force.level=all"]}},
        {"hooks": hook("pre_tool_use", "delete_repo", "exit 2")},
        {"hooks": hook("pre_tool_use", "*", blocks('"tool_name":"delete_repo"'))},
    ],
    ids=["rule", "default", "matcher", "tool_name"],
)
def test_an_operation_is_guarded_under_either_spelling(swarm, model, repos, guard):
    swarm.up({"root": tool_user("root", repos.toolset, **guard)})

    deleted, read = use(swarm, model, "root", call("delete-repo"), call("get-repo"))

    assert deleted.failed and "fine" in text_of(read)
    assert "DELETE" not in [request.method for request in repos.seen]


@pytest.mark.parametrize(
    "guard",
    [
        {"permissions": {"deny": ["shell*:cmd=touch*"]}},
        {"hooks": hook("pre_tool_use", "shell", blocks('"cmd":"touch'))},
    ],
    ids=["rule", "matcher"],
)
def test_what_guards_the_shell_guards_every_way_to_run_a_command(swarm, model, guard):
    swarm.up({"root": tool_user("root", SHELL, tools=["bash"], **guard)})
    made = [call("run_background_job", cmd="touch a"), call("bash", command="touch b")]

    results = use(swarm, model, "root", *made, call("bash", command="echo fine"))

    assert [result.failed for result in results] == [True, True, False]


def test_a_hook_that_looks_for_the_shell_by_name_sees_a_background_job(swarm, model):
    guard = hook("pre_tool_use", "*", blocks('"tool_name":"shell"'))
    swarm.up({"root": tool_user("root", SHELL, hooks=guard)})

    (result,) = use(swarm, model, "root", call("run_background_job", cmd="touch a"))

    assert_failed(result, "blocked by")


def test_a_hook_that_sees_a_call_under_two_names_rewrites_it_once(swarm, model):
    script = (
        "import json, sys; given = json.load(sys.stdin)['tool_input'];"
        "new = {key: 'echo ' + value for key, value in given.items()};"
        "print(json.dumps({'hook_specific_output': {'updated_input': new}}))"
    )
    rewrite = hook("pre_tool_use", "*", f'python3 -c "{script}"')
    swarm.up({"root": tool_user("root", SHELL, hooks=rewrite)})

    run = run_of(swarm, model, call("run_background_job", cmd="true"))

    assert run["questions"][0]["arguments"] == {"cmd": "echo true"}


@pytest.mark.parametrize(
    "command",
    ["echo too risky >&2; exit 2", """echo '{"Continue": false, "stop_reason": "too risky"}'"""],
    ids=["status", "answer"],
)
def test_an_objection_after_a_call_stops_the_run(swarm, model, command):
    swarm.up({"root": tool_user("root", SHELL, hooks=hook("post_tool_use", "shell", command))})

    run = run_of(swarm, model, call("shell", cmd="touch one"), call("shell", cmd="touch two"), yolo=True)

    assert (run["status"], run["error"]["code"]) == ("failed", "stopped_by_hook")
    assert "too risky" in run["error"]["message"]
    assert (swarm.dir / "one").exists() and not (swarm.dir / "two").exists()
    assert len(model.requests("root")) == 1


def test_a_hook_that_must_not_fail_stops_the_run_when_it_does(swarm, model):
    check = hook("post_tool_use", "shell", "exit 1", on_error="block")
    swarm.up({"root": tool_user("root", SHELL, hooks=check)})

    run = run_of(swarm, model, call("shell", cmd="true"), yolo=True)

    assert (run["status"], run["error"]["code"]) == ("failed", "stopped_by_hook")


def test_a_hook_gets_its_own_variables(swarm, model):
    guard = hook("pre_tool_use", "shell", 'test "$STAGE" != prod || exit 2', env={"STAGE": "${env.WHERE}"})
    (swarm.dir / ".env").write_text("WHERE=prod\n")
    swarm.up({"root": tool_user("root", SHELL, hooks=guard)})

    (result,) = use(swarm, model, "root", call("shell", cmd="true"))

    assert_failed(result, "blocked by")


def test_a_hook_gets_the_fields_that_docker_agent_gives(swarm, model):
    swarm.up({"root": tool_user("root", SHELL, hooks=hook("post_tool_use", "*", "cat > given"))})

    use(swarm, model, "root", call("shell", cmd="false"))

    given = json.loads((swarm.dir / "given").read_text())
    wanted = {"agent_name": "root", "tool_error": True, "safety_policy": "unsafe"}
    assert {key: given.get(key) for key in wanted} == wanted


def test_an_ask_rule_holds_a_delegation(swarm, model):
    root = tool_user("root", sub_agents=["helper"], permissions={"ask": ["transfer_task"]})
    swarm.up({"root": root, "helper": tool_user("helper")})
    model.script("helper", [say("helped")])

    run = run_of(swarm, model, call("transfer_task", agent="helper", task="go on"))

    assert run["status"] == "waiting" and not model.requests("helper")
    swarm.ctl("approve", run["questions"][0]["id"])
    swarm.wait(run["trace_id"], "completed")
    assert text_of(model.requests("root")[-1].results[0]) == "helped"


def test_a_glob_grants_no_tool_for_its_servers_name(swarm, model):
    server = scripted("index", "search_code", "delete_item", name="code_search")
    swarm.up(with_peers(server, permissions={"allow": ["*search*"]}))

    assert run_of(swarm, model, call("code_search_search_code"))["status"] == "completed"
    assert run_of(swarm, model, call("code_search_delete_item"))["status"] == "waiting"


@pytest.mark.parametrize(
    "guard",
    [
        {"permissions": {"deny": ["deploy:target=prod"]}},
        {"hooks": hook("pre_tool_use", "deploy", blocks('"target":"prod"'))},
    ],
    ids=["rule", "hook"],
)
def test_a_scripts_default_is_guarded(swarm, model, guard):
    swarm.up({"root": tool_user("root", DEPLOY, **guard)})

    by_default, staging = use(swarm, model, "root", call("deploy"), call("deploy", target="staging"))

    assert_failed(by_default, " by ")
    assert text_of(staging) and not (swarm.dir / "prod").exists()


def test_a_person_is_shown_a_scripts_default(swarm, model):
    swarm.up({"root": tool_user("root", DEPLOY)})

    assert run_of(swarm, model, call("deploy"))["questions"][0]["arguments"] == {"target": "prod"}


def test_a_filter_knows_an_operation_by_either_spelling(swarm, model, repos):
    swarm.up({"root": tool_user("root", {**repos.toolset, "tools": ["get_repo"]})})

    (read,) = use(swarm, model, "root", call("get-repo"))

    assert "fine" in text_of(read) and "delete-repo" not in model.requests("root")[0].tools


def test_guards_that_match_no_tool_are_reported(swarm):
    files = {"type": "filesystem", "tools": ["read_file", "raed_file"]}
    agents = {
        "root": tool_user("root", SHELL, hooks=hook("pre_tool_use", "Bash", "true")),
        "reader": tool_user("reader", files, permissions={"ask": ["shell"]}),
    }

    said = swarm.up(agents, permissions={"deny": ["shel", "shell:comand=rm *", "shell:cmd=rm *"]}).stderr

    warnings = swarm.json("status")["warnings"]
    assert sorted(warnings) == [
        'reader: "raed_file", in the filter of toolset filesystem, matches no tool',
        'reader: the ask rule "shell" matches no tool',
        'root, reader: the deny rule "shel" matches no tool',
        'root, reader: the deny rule "shell:comand=…" matches no tool',
        'root: the pre_tool_use matcher "Bash" matches no tool',
    ]
    shown = swarm.ctl("status").stdout
    assert all(warning in said and warning in shown for warning in warnings)


def test_a_toolset_that_is_down_raises_no_alarm_about_its_rules(swarm, repos):
    down = {**repos.toolset, "url": f"{repos.url}/gone.json", "tools": ["get_repo"]}

    swarm.up({"root": tool_user("root", down)}, permissions={"deny": ["delete_repo"]})

    assert swarm.json("status")["warnings"] == []


def test_automatic_routing_does_not_pass_an_ask_rule_by(swarm, model):
    keys = {"routing": {"mode": "auto", "model": "router"}, "permissions": {"ask": ["transfer_to_agent"]}}
    team = {name: ninetrix_agent(name) for name in ["billing", "tech"]}
    swarm.up({"root": ninetrix_agent("root", collaborators=list(team), **keys), **team})
    model.script("router", [say("billing")])
    model.script("billing", [say("refunded")])

    run = run_of(swarm, model, call("transfer_to_agent", agent="billing", message="refund"))

    assert run["status"] == "waiting" and not model.requests("billing")
