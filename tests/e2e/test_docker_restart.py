"""An engine of the test's own, with default settings, in namespaces where it can be restarted."""

import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.model_server import Gate, ModelServer, call, calls, say
from tests.support.swarm import KEY, ROOT, Swarm, agent, wait_for

HOST = "unix:///run/engine.sock"


def test_a_run_outlives_a_restart_of_the_engine(tmp_path):
    apart = ["unshare", "--mount", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    blank = "mount -t tmpfs none /run && mkdir -p /etc/docker && mount -t tmpfs none /etc/docker"
    script = f'{blank} && ip link set lo up && "$@"; exit'
    scenario = [sys.executable, "-m", "tests.e2e.test_docker_restart", tmp_path]
    subprocess.run([*apart, "sh", "-c", script, "sh", *scenario], cwd=ROOT, check=True, timeout=110)
    shutil.rmtree(tmp_path / "data")


def start_engine(base):
    log = base / "engine.log"
    with log.open("w") as out:
        engine = subprocess.Popen(["dockerd", "--data-root", base / "data", "--host", HOST], stderr=out)
    wait_for(lambda: "API listen on" in log.read_text(), 60, "the engine")
    return engine


def restart_mid_run(base, swarm, model, engine):
    gate, followed = Gate(), base / "followed"
    model.script(
        "lead", [calls(call("transfer_task", agent="aide", task="t", expected_output="o")), say("done")]
    )
    model.sequence("aide", [say("half", gate), say("whole")])
    (swarm.dir / ".env.local").write_text("KEY=secret\n")
    swarm.up(
        {"lead": agent("lead", sub_agents=["aide"], toolsets=[{"type": "shell"}]), "aide": agent("aide")}
    )
    follower = swarm.spawn("logs", stdout=followed.open("w"))
    run = swarm.invoke(detach=True)
    gate.wait_reached()
    wait_for(lambda: followed.read_text().count("is ready") == 2, what="the log")

    engine.terminate()
    engine.wait()
    assert "start Docker" in swarm.ctl("status", status=1).stderr
    (swarm.dir / ".env.local").unlink()
    engine = start_engine(base)
    assert swarm.wait(run["trace_id"], seconds=60)["result"] == "done"
    assert model.requests("lead")[-1].results[0].text == "whole"
    wait_for(lambda: followed.read_text().count("is ready") == 4, what="the log to go on")
    assert not (swarm.dir / ".env.local").exists()
    follower.terminate()
    swarm.ctl("down", "--volumes")
    return engine


def serve_beyond_the_engines_reach(swarm):
    """As under a rootless engine, swarmctl's loopback is not the engine's."""
    swarm.write({"lead": agent("lead")})
    script = "ip link set lo up && busybox httpd -p 127.0.0.1:8123 && exec $0 up"
    env = {**swarm.env, "OPENAI_BASE_URL": "http://localhost:8123/v1"}
    command = ["unshare", "--net", "sh", "-c", script, swarm.bin / "swarmctl"]
    done = subprocess.run(command, cwd=swarm.dir, env=env, capture_output=True, text=True)
    assert done.returncode == 1 and "reach localhost:8123 on the host" in done.stderr, done.stderr
    assert "--runtime process" in done.stderr


def main(base):
    engine = start_engine(base)
    with ModelServer() as model:
        env = {"DOCKER_HOST": HOST, "OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": f"{model.url}/v1"}
        swarm = Swarm(base, "docker", env)
        engine = restart_mid_run(base, swarm, model, engine)
        serve_beyond_the_engines_reach(swarm)
    engine.terminate()
    engine.wait()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
