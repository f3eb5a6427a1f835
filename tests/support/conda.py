"""Programs that Debian lacks, from conda-forge."""

import subprocess

from tests.support.swarm import ROOT


def conda_program(package, program):
    """Installs the package under build/ with micromamba, once, and gives the program's path."""
    prefix = ROOT / "build/conda" / package
    if not (prefix / "bin" / program).exists():
        subprocess.run(
            ["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", package], check=True
        )
    return prefix / "bin" / program
