import argparse
import tempfile
from pathlib import Path

from tests.chaos import chaos
from tests.support.model_server import ModelServer
from tests.support.swarm import RELEASE_BIN, Swarm, model_env

parser = argparse.ArgumentParser(
    description="Kills agents at random, and checks that every run keeps its promises."
)
parser.add_argument("--process", type=int, default=1000, metavar="ROUNDS")
parser.add_argument("--docker", type=int, default=50, metavar="ROUNDS")
parser.add_argument("--seed", type=int, default=1)
options = parser.parse_args()

for runtime in ("process", "docker"):
    if rounds := getattr(options, runtime):
        with tempfile.TemporaryDirectory(prefix="chaos") as scratch, ModelServer() as model:
            swarm = Swarm(Path(scratch), runtime, model_env(model), RELEASE_BIN)
            try:
                counts = chaos(swarm, model, rounds, options.seed)
            finally:
                swarm.close()
        print(
            f"{runtime}, seed {options.seed}:",
            ", ".join(f"{n} {what}" for what, n in counts.items()),
            flush=True,
        )
