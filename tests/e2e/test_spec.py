"""A spec is checked whole before it is saved or applied."""

import copy
import random

import pytest

from tests.support.model_server import call, calls, say
from tests.support.swarm import agent
from tests.support.swarm_state import specs
from tests.support.varied_team import team_with_most_settings

SEED, MUTATIONS = 16, 400
DROP = object()
OTHER_VALUES = [DROP, DROP, DROP, None, True, -1, 0, 1e30, "x", [], [1], {}, {"x": 1}]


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
    """Long lists, such as a zone's offsets, give only their first items."""
    keys = value if isinstance(value, dict) else range(min(len(value), 8)) if isinstance(value, list) else []
    for key in keys:
        yield (*path, key)
        yield from paths_in(value[key], (*path, key))


def mutated(spec, path, value):
    parent = changed = copy.deepcopy(spec)
    for key in path[:-1]:
        parent = parent[key]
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
        old = spec
        for key in path:
            old = old[key]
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


def test_a_toolsets_own_keys_are_checked_too(swarm):
    swarm.up({"root": agent("root")})
    saved = specs(swarm)["root"]
    settings = saved["settings"] | {"toolsets": [{"type": "script", "shell": {"hello": {"cmd": 5}}}]}

    response = swarm.http.patch("/spec", json={"settings": settings})

    assert response.status_code == 400
    assert "settings.toolsets[0].shell.hello.cmd" in response.json()["error"]["message"]
    assert specs(swarm)["root"] == saved
