import argparse
import contextlib
import tempfile
from pathlib import Path

from tests.chaos import chaos
from tests.chaos.long_work import long_chaos
from tests.support.model_server import ModelServer
from tests.support.swarm import RELEASE_BIN, Swarm, model_env

parser = argparse.ArgumentParser(
    description="Kills agents at random, and checks that every run keeps its promises."
)
parser.add_argument("--process", type=int, default=1000, metavar="ROUNDS")
parser.add_argument("--docker", type=int, default=50, metavar="ROUNDS")
parser.add_argument("--process-jobs", type=int, default=30, metavar="JOBS", help="of real work")
parser.add_argument("--docker-jobs", type=int, default=3, metavar="JOBS")
parser.add_argument("--turns", type=int, default=200, help="in each job")
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--bin", type=Path, default=RELEASE_BIN, metavar="FOLDER")
options = parser.parse_args()


@contextlib.contextmanager
def new_swarm(runtime, env=None):
    with tempfile.TemporaryDirectory(prefix="chaos") as scratch:
        with contextlib.closing(Swarm(Path(scratch), runtime, env, options.bin.resolve())) as swarm:
            yield swarm


def report(runtime, counts):
    print(
        f"{runtime}, seed {options.seed}:", ", ".join(f"{n} {what}" for what, n in counts.items()), flush=True
    )


for runtime in ("process", "docker"):
    if rounds := getattr(options, runtime):
        with ModelServer() as model, new_swarm(runtime, model_env(model)) as swarm:
            report(runtime, chaos(swarm, model, rounds, options.seed))
    if jobs := getattr(options, f"{runtime}_jobs"):
        with new_swarm(runtime) as swarm:
            report(runtime, long_chaos(swarm, jobs, options.turns, options.seed))
