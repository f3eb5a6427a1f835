"""/metrics under Prometheus's own checker."""

import subprocess

from tests.support.model_server import call, calls, error, say
from tests.support.swarm import ROOT, agent
from tests.support.teams import transfer


def promtool():
    """Unpacked from Debian's package, since installing that would start a server."""
    folder = ROOT / "build/prometheus"
    program = folder / "usr/bin/promtool"
    if not program.exists():
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(["apt-get", "download", "prometheus"], cwd=folder, check=True)
        subprocess.run(["dpkg", "-x", next(folder.glob("*.deb")), folder], check=True)
    return program


def test_promtool_takes_the_metrics_of_a_swarm(docker_swarm, model):
    model.script("lead", [transfer("leaf"), say("done")])
    model.sequence('le"af', [error(503), calls(call("think", thought="hm")), say("done")])
    leaf = agent("leaf", model='openai/le"af', toolsets=[{"type": "think"}])
    docker_swarm.up({"lead": agent("lead", collaborators=["leaf"]), "leaf": leaf})
    assert docker_swarm.invoke()["status"] == "completed"

    metrics = docker_swarm.http.get("/metrics").text
    assert 'agentd_model_retries_total{agent="leaf",model="openai/le\\"af"} 1' in metrics
    subprocess.run([promtool(), "check", "metrics"], input=metrics, text=True, check=True)
