"""A spec is checked whole before it is saved or applied."""

import copy
import random
import re

import pytest

from tests.support.model_server import call, calls, say
from tests.support.swarm import agent
from tests.support.swarm_state import specs
from tests.support.varied_team import start_agent_with_most_toolsets, team_with_most_settings

SEED, MUTATIONS = 16, 250
DROP = object()
OTHER_VALUES = [DROP, DROP, DROP, None, True, -1, 0, 1e30, "x", [], [1], {}, {"x": 1}]
UNKNOWN_MODEL = {"label": "a/b", "provider": "a", "protocol": "later", "model": "b", "base_url": "unused"}


@pytest.mark.parametrize(
    ("patch", "fault"),
    [
        ({"agents": {"b": {}}}, "agents.b.url is missing"),
        ({"agents": []}, "agents must be an object"),
        ({"peers": {"b": {"url": "unused"}}}, "peers.b needs a token"),
        ({"callers": [{"kind": "root", "name": "a", "token": "t"}]}, "callers[0].kind must be one of"),
        ({"callers": [{"kind": "user", "name": "a", "token": ""}]}, "callers[0].token must be"),
        ({"settings": {}}, "settings.model is missing"),
        ({"settings": {"limits": {"max_cost": "1"}}}, "settings.limits.max_cost must be a number"),
        ({"settings": {"limits": {"max_cots": 1}}}, "settings.limits.max_cots is not a known key"),
        ({"spare_models": [UNKNOWN_MODEL]}, "spare_models[0].protocol is not one"),
        ({"settings": {"model": UNKNOWN_MODEL}}, "settings.model.protocol is not one"),
        ({"tasks": {"declared": {"t": {"steps": 1}}}}, "tasks.declared has a fault in t"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_spec_is_refused_by_its_key_and_not_saved(swarm, model, patch, fault):
    swarm.up({"root": agent("root")})
    model.script("root", [say("done")])
    saved = specs(swarm)

    response = swarm.http.patch("/spec", json=patch)

    assert response.status_code == 400
    assert fault in response.json()["error"]["message"]
    assert specs(swarm) == saved
    assert swarm.invoke()["status"] == "completed"


def paths_in(value, path=()):
    """Of a zone's many offsets, it gives only the first."""
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else []
    if path[-1:] == ("offsets",):
        keys = keys[:1]
    for key in keys:
        yield (*path, key)
        yield from paths_in(value[key], (*path, key))


def value_at(spec, path):
    for key in path:
        spec = spec[key]
    return spec


def mutated(spec, path, value):
    changed = copy.deepcopy(spec)
    parent = value_at(changed, path[:-1])
    if value is DROP:
        del parent[path[-1]]
    else:
        parent[path[-1]] = value
    return changed


def mutations_of(spec):
    """Each drops a key or changes a type. A string stays as it is, so no address ever becomes another."""
    rng, paths = random.Random(SEED), list(paths_in(spec))
    for _ in range(MUTATIONS):
        path, value = rng.choice(paths), rng.choice(OTHER_VALUES)
        old = value_at(spec, path)
        locks_us_out = (path, value) in [(("callers",), []), (("callers", 0), DROP)]
        if not (isinstance(old, str) and isinstance(value, str)) and not locks_us_out:
            yield path, mutated(spec, path, value)


def test_a_mutated_spec_is_refused_or_runs(swarm, model):
    tasks = {"t": {"agent": "root", "steps": [{"run": "true"}], "outputs": ["a"]}}
    team = team_with_most_settings(env={"A": 1, "EMPTY": None})
    swarm.up(team, tasks=tasks, retention="24h", allowed_hosts=["example.test"])
    work = calls(call("think", thought="hm"), call("transfer_task", agent="writer", task="write"))
    model.script("root", [work, say("done")])
    model.script("writer", [say("written")])
    saved, pid, statuses = specs(swarm)["root"], swarm.pid("root"), []
    assert swarm.invoke()["status"] == "completed"

    for path, spec in mutations_of(saved):
        response = swarm.http.put("/spec", json=spec)
        statuses.append(response.status_code)
        if response.status_code == 200:
            saved = spec
            for route in ["/status", "/agents", "/triggers", "/tasks", "/skills"]:
                assert swarm.http.get(route).status_code < 500, (path, route)
            assert swarm.http.post("/invoke", json={"message": "go"}).status_code in (200, 202), path
        else:
            assert response.status_code == 400, (path, response.text)
            assert path[0] in response.json()["error"]["message"], (path, response.text)
            assert specs(swarm)["root"] == saved, path

    assert statuses.count(200) > 50 and statuses.count(400) > 50
    assert swarm.pid("root") == pid


def paths_in_toolsets(spec):
    return list(paths_in(spec["settings"]["toolsets"], ("settings", "toolsets")))


def test_each_value_of_a_toolset_is_refused_by_name_if_its_type_is_wrong(swarm, model):
    # What is inside an argument's schema, a zone's name, and what only swarmctl reads.
    free = re.compile(r"\.args\.who|\.zone\.name$|\.reranking\.model$")
    start_agent_with_most_toolsets(swarm, model)
    saved, accepted = specs(swarm)["root"], []

    for path in paths_in_toolsets(saved):
        name = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path)[1:]
        wrong = 5 if isinstance(value_at(saved, path), (str, bool)) else "x"
        if free.search(name):
            continue
        response = swarm.http.put("/spec", json=mutated(saved, path, wrong))
        if response.status_code == 200:
            accepted.append(name)
            continue
        assert response.status_code == 400, name
        named = re.search(r"settings\.toolsets\S+", response.json()["error"]["message"])
        assert named and name.startswith(named[0]), response.text

    assert accepted == []
    assert specs(swarm)["root"] == saved


def extremes_of(value):
    if isinstance(value, str):
        return [DROP]  # so no address ever becomes another
    if isinstance(value, (dict, list)):
        return [DROP, type(value)()]
    return [DROP, not value] if isinstance(value, bool) else [DROP, 0, -1, 1e30]


@pytest.mark.slow
def test_a_toolset_with_any_value_missing_empty_or_huge_is_refused_or_runs(swarm, model):
    work = calls(
        call("notes", query="cats"),
        call("hello", who="ada"),
        call("ask", who="ada"),
        call("write_file", path="a.c", content="int a;"),
        call("create_todo", description="Rest."),
    )
    model.on(None, lambda request: work if request.messages[-1].text == "go" else say("done"))
    start_agent_with_most_toolsets(swarm, model)
    saved, pid = specs(swarm)["root"], swarm.pid("root")
    assert swarm.invoke()["status"] == "completed"
    assert (swarm.dir / "a.c").exists()

    for path in paths_in_toolsets(saved):
        for value in extremes_of(value_at(saved, path)):
            response = swarm.http.put("/spec", json=mutated(saved, path, value))
            assert response.status_code in (200, 400), (path, value)
            if response.status_code == 200:
                assert swarm.invoke()["status"] == "completed", (path, value)

    assert swarm.pid("root") == pid
