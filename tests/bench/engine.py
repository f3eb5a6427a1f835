"""`up` and `down` beside the bare Engine API, and what an idle agent's container holds."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from tests.bench import Figure
from tests.bench.rig import family, pss_mb
from tests.support.engine import Engine
from tests.support.swarm import KEY, Swarm, agent

ROUNDS = 5
BARE = "the bare Engine API"


def timed(action, *args):
    began = time.perf_counter()
    action(*args)
    return (time.perf_counter() - began) * 1000


def team(size):
    """Their model is a hosted one, which nothing here calls."""
    workers = {f"worker{number}": agent("gpt-4o") for number in range(1, size)}
    return {"lead": agent("gpt-4o", sub_agents=list(workers)), **workers}


class Bare:
    """A network and idle containers on it, made and removed in parallel."""

    def __init__(self, engine, image, name, size):
        self.engine, self.image, self.network = engine, image, name
        self.names = [f"{name}-{number}" for number in range(size)]

    def each(self, action):
        with ThreadPoolExecutor(len(self.names)) as pool:
            list(pool.map(action, self.names))

    def start(self, name):
        body = {
            "Image": self.image,
            "Cmd": ["/bin/busybox", "sleep", "600"],
            "HostConfig": {"NetworkMode": self.network},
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
            for what, keys in (("no tools", {}), ("a shell", {"toolsets": [{"type": "shell"}]})):
                swarm.up({name: {**settings, **keys} for name, settings in team(3).items()})
                most = max(pss_mb(family(swarm.pid(name))) for name in team(3))
                yield Figure(f"PSS of an idle container with {what}, one of 3", most, "MB", at_most=10)
            swarm.up(team(1))
            yield Figure(
                "PSS of an idle container that shares its libraries with none",
                pss_mb(family(swarm.pid("lead"))),
                "MB",
            )
            image = engine.inspect(f"{swarm.name}-lead")["Image"]
            swarm.ctl("down")
            for size in (3, 10, 50):
                swarm.write(team(size))
                up, again, down, bare_up, bare_down = compare(
                    swarm, Bare(engine, image, f"{swarm.name}-bare", size)
                )
                yield Figure(f"`up`, {size} agents", up, "ms", bare_up, BARE, at_most=1.25)
                yield Figure(f"`down`, {size} agents", down, "ms", bare_down, BARE, at_most=1.25)
                yield Figure(f"`up` with nothing to change, {size} agents", again, "ms")
    finally:
        swarm.close()
