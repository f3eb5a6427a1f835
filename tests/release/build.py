"""Builds the released version from git, once. `python -m tests.release.build` does so ahead of the tests."""

import fcntl
import os
import shutil
import subprocess
import sys

from tests.support.swarm import ROOT

COMMIT = "ce3a925fcbe2ad3cc80bb627ae0547e3461aa7ad"
SOURCE = ROOT / "build/released" / COMMIT[:7]
BIN = SOURCE / "build/bin"


def unpack():
    archive = subprocess.run(["git", "archive", COMMIT], cwd=ROOT, capture_output=True)
    if archive.returncode:
        raise RuntimeError(
            f"tests/release needs the released commit {COMMIT[:7]}, which git cannot read here: "
            f"{archive.stderr.decode().strip()}. Use a whole clone, or run git fetch --unshallow."
        )
    shutil.rmtree(SOURCE, ignore_errors=True)
    SOURCE.mkdir()
    subprocess.run(["tar", "-x", "-C", SOURCE], input=archive.stdout, check=True)


def build():
    SOURCE.parent.mkdir(parents=True, exist_ok=True)
    with open(SOURCE.parent / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if (SOURCE / "built").exists():
            return
        print(f"Building the release, {COMMIT[:7]}, in {SOURCE}", file=sys.stderr)
        unpack()
        # Unoptimised, to be quick, and with none of the variables of a make that runs this.
        command = ["make", f"-j{os.cpu_count()}", "binaries", "CFLAGS=-O0 -w"]
        env = {"PATH": os.environ["PATH"]}
        subprocess.run(command, cwd=SOURCE, env=env, stdout=subprocess.DEVNULL, check=True)
        (SOURCE / "built").touch()


if __name__ == "__main__":
    build()
