"""The specs that the release wrote."""

from tests.support.swarm import agent
from tests.support.swarm_state import specs
from tests.support.varied_team import start_agent_with_most_toolsets, team_with_most_settings


def test_todays_agents_take_the_releases_specs(old, make_swarm):
    tasks = {"t": {"agent": "root", "steps": [{"run": "true"}], "outputs": ["a"]}}
    old.up(team_with_most_settings(), tasks=tasks, retention="24h")
    assert specs(old).keys() == {"root", "writer"}

    for name, spec in specs(old).items():
        today = make_swarm()
        today.up({name: agent(name)})
        spec.setdefault("agents", {})  # here, each is an entry agent
        response = today.http.put("/spec", json=spec)
        assert response.status_code == 200, response.text
        assert specs(today)[name] == spec


def test_todays_agent_takes_the_releases_toolsets(old, make_swarm, model):
    start_agent_with_most_toolsets(old, model)
    today = make_swarm()
    today.up({"root": agent("root")})

    response = today.http.put("/spec", json=specs(old)["root"])

    assert response.status_code == 200, response.text
