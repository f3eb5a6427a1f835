"""The specs that the release wrote."""

from tests.support.swarm import agent
from tests.support.swarm_state import specs
from tests.support.varied_team import team_with_most_settings


def test_todays_agents_take_the_releases_specs(old, make_swarm):
    tasks = {"t": {"agent": "root", "steps": [{"run": "true"}], "outputs": ["a"]}}
    old.up(team_with_most_settings(), tasks=tasks, retention="24h")
    assert specs(old).keys() == {"root", "writer"}

    for name, spec in specs(old).items():
        today = make_swarm()
        today.up({name: agent(name)})
        response = today.http.put("/spec", json=spec)
        assert response.status_code == 200, response.text
        assert specs(today)[name] == spec
