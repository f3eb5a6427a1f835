"""Containers reach the servers on `localhost` that their daemons are set up to call, and no others."""

from tests.support.engine import Engine, free_port
from tests.support.model_server import ModelServer
from tests.support.swarm import agent
from tests.support.tool_use import ninetrix_agent


def test_a_routing_model_on_localhost_is_reached(any_swarm):
    with ModelServer() as router:
        router.on("router", lambda _: "billing")
        routing = {"mode": "auto", "model": "router"}
        team = {name: agent(name) for name in ("support", "billing")}
        any_swarm.up(
            {"desk": ninetrix_agent("desk", collaborators=list(team), routing=routing), **team},
            models={"router": {"provider": "openai", "model": "router", "base_url": f"{router.url}/v1"}},
        )
        assert any_swarm.invoke()["status"] == "completed"
        assert len(router.requests("router")) == 1


def test_a_text_that_only_looks_like_an_address_opens_no_relay(docker_swarm):
    port = free_port()
    docker_swarm.up({"a": agent("a", toolsets=[{"type": "memory", "path": f"http://localhost:{port}"}])})
    with Engine() as engine:
        names = [container["Names"][0] for container in engine.owned_by(docker_swarm.name)["containers"]]
    assert any("-localhost-" in name for name in names) and not any(f"-{port}-" in name for name in names)
