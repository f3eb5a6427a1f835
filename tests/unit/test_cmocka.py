"""Runs each C unit test program, so that one count covers the whole suite."""

import subprocess

import pytest

from tests.support.swarm import ROOT, SANITIZED_BIN

UNIT = ROOT / "tests/unit"


@pytest.mark.parametrize(
    "name", sorted(str(p.relative_to(UNIT).with_suffix("")) for p in UNIT.glob("*/test_*.c"))
)
def test_unit(name):
    done = subprocess.run([SANITIZED_BIN.parent / "unit" / name], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
