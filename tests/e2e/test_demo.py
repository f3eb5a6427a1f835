import re
import subprocess

from tests.support.model_server import call, calls, say
from tests.support.swarm import ROOT

TREE = r"^editor .* completed .*\n(.*\n)*├─ researcher .* completed .*\n(.*\n)*├─ writer .* completed "


def demo(swarm, env):
    done = subprocess.run([ROOT / "scripts/demo"], env=env, capture_output=True, text=True, timeout=100)
    assert done.returncode == 0, done.stderr
    assert re.search(TREE, done.stdout, re.M), done.stdout
    assert not list(swarm.home.glob(".agentfile/pools/*.json"))
    name = re.search(r"demo-\d+", done.stdout)[0]
    assert name not in swarm.ctl("ls").stdout
    return done


def test_with_no_key_it_is_scripted_and_in_containers(docker_swarm):
    env = {name: value for name, value in docker_swarm.env.items() if not name.endswith("_API_KEY")}
    done = demo(docker_swarm, env)
    assert "Model: scripted" in done.stderr and "Runtime: containers" in done.stderr
    assert "The Model That Looks It Up" in done.stdout and "scripted: " in done.stdout


def test_with_a_key_and_no_engine_it_asks_the_model_from_processes(swarm, model):
    transfers = [{"agent": name, "message": "help"} for name in ("researcher", "writer")]

    def answer(request):
        first = "transfer_to_agents_parallel" in request.tools and not request.results
        return calls(call("transfer_to_agents_parallel", transfers=transfers)) if first else say("Hot news.")

    model.on("claude-sonnet-4-6", answer)
    done = demo(swarm, {**swarm.env, "DOCKER_HOST": f"unix://{swarm.dir}/no-engine.sock"})
    assert "Model: a real one" in done.stderr and "Runtime: local processes" in done.stderr
    assert "Hot news." in done.stdout and "scripted" not in done.stdout
