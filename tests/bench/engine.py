"""`up` and `down` beside the bare Engine API, and what an idle agent's containers hold."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from tests.bench import Figure
from tests.bench.rig import family, parent_of, pss_mb, tool_processes
from tests.support.engine import Engine
from tests.support.swarm import KEY, Swarm, agent
from tests.support.swarm_state import tool_host_pids

ROUNDS = 5
BARE = "the bare Engine API"
SHELL = {"toolsets": [{"type": "shell"}]}


def timed(action, *args):
    began = time.perf_counter()
    action(*args)
    return (time.perf_counter() - began) * 1000


def team(size, **keys):
    """Their model is a hosted one, which nothing here calls."""
    workers = {f"worker{number}": agent("gpt-4o", **keys) for number in range(1, size)}
    return {"lead": agent("gpt-4o", sub_agents=list(workers), **keys), **workers}


class Bare:
    """A network and idle containers on it, made and removed in parallel. One for tools has no network."""

    def __init__(self, engine, image, name, size, has_tools):
        self.engine, self.image, self.network = engine, image, name
        self.names = [f"{name}-{number}" for number in range(size)]
        self.names += [f"{name}-tools" for name in self.names if has_tools]

    def each(self, action):
        with ThreadPoolExecutor(len(self.names)) as pool:
            list(pool.map(action, self.names))

    def start(self, name):
        body = {
            "Image": self.image,
            "Cmd": ["/bin/busybox", "sleep", "600"],
            "HostConfig": {"NetworkMode": "none" if name.endswith("-tools") else self.network},
        }
        self.engine.call("POST", "/containers/create", body, name=name)
        self.engine.call("POST", f"/containers/{name}/start")

    def up(self):
        self.engine.call("POST", "/networks/create", {"Name": self.network})
        self.each(self.start)

    def down(self):
        self.each(lambda name: self.engine.delete(f"/containers/{name}", params={"force": 1}))
        self.engine.delete(f"/networks/{self.network}")


def compare(swarm, bare):
    """Medians of (our up, our up again, our down, bare up, bare down), taking turns."""
    rounds = []
    for _ in range(ROUNDS if len(bare.names) < 50 else 3):
        ours = [timed(swarm.ctl, *words) for words in (("up", "--port", 0), ("up",), ("down",))]
        try:
            up = timed(bare.up)
        finally:
            down = timed(bare.down)
        rounds.append((*ours, up, down))
    return map(statistics.median, zip(*rounds, strict=True))


def measure(scratch):
    swarm = Swarm(scratch, "docker", {"OPENAI_API_KEY": KEY})
    try:
        with Engine() as engine:
            swarm.up(team(3))
            most = max(pss_mb(family(swarm.pid(name))) for name in team(3))
            yield Figure("PSS of an idle container with no tools, one of 3", most, "MB", at_most=10)
            swarm.up(team(3, **SHELL))
            most = max(pss_mb([swarm.pid(name), *tool_processes(swarm, name)]) for name in team(3))
            yield Figure("PSS of an idle agent with a shell, one of 3", most, "MB", at_most=10)
            [host] = tool_host_pids(swarm, "lead")
            yield Figure("PSS of its tool host", pss_mb([host]), "MB")
            yield Figure(
                "PSS of the engine's shim for that second container", pss_mb([parent_of(host)]), "MB"
            )
            swarm.up(team(1))
            yield Figure(
                "PSS of an idle container that shares its libraries with none",
                pss_mb(family(swarm.pid("lead"))),
                "MB",
            )
            image = engine.inspect(f"{swarm.name}-lead")["Image"]
            swarm.ctl("down")
            ups = {}
            for size, keys in ((3, {}), (10, {}), (50, {}), (3, SHELL), (10, SHELL)):
                swarm.write(team(size, **keys))
                bare = Bare(engine, image, f"{swarm.name}-bare", size, has_tools=bool(keys))
                up, again, down, bare_up, bare_down = compare(swarm, bare)
                what = f"{size} agents{' with a shell' if keys else ''}"
                yield Figure(f"`up`, {what}", up, "ms", bare_up, BARE, at_most=1.25)
                yield Figure(f"`down`, {what}", down, "ms", bare_down, BARE, at_most=1.25)
                yield Figure(f"`up` with nothing to change, {what}", again, "ms")
                ups[size, bool(keys)] = up
            added = (ups[10, True] - ups[10, False]) / 10
            yield Figure("what the second container adds to `up`, for each of 10 agents", added, "ms")
    finally:
        swarm.close()
