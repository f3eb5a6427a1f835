import os
import subprocess

from tests.support.swarm import ROOT


def output_of(*command, **options):
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    assert done.returncode == 0, f"{command}: {done.returncode}\n{done.stdout}"
    return done.stdout


def make(*arguments, folder=ROOT):
    """As a user types it, and not as a child of the make that runs the tests."""
    env = {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "MFLAGS"))}
    return output_of("make", "--no-print-directory", "-C", folder, *arguments, env=env)
