import argparse
import sys
import tempfile
from pathlib import Path

import tests.soak
from tests.support.model_server import ModelServer
from tests.support.real_work import RealWork
from tests.support.swarm import RELEASE_BIN, Swarm, model_env

parser = argparse.ArgumentParser(description=tests.soak.__doc__)
parser.add_argument("--seconds", type=int, default=1800)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--bin", type=Path, default=RELEASE_BIN, metavar="FOLDER")
options = parser.parse_args()

with (
    tempfile.TemporaryDirectory(prefix="soak") as scratch,
    ModelServer() as model,
    RealWork(options.seed) as work,
):
    swarm = Swarm(Path(scratch), "process", model_env(model), options.bin.resolve())
    try:
        counts, grown = tests.soak.soak(swarm, model, work, options.seconds, options.seed)
    finally:
        swarm.close()
print(f"seed {options.seed}:", ", ".join(f"{n} {what}" for what, n in sorted(counts.items())))
if grown:
    sys.exit("\n".join(grown))
print("Every run ended, and memory and descriptors stayed flat.")
