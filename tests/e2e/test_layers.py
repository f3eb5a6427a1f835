"""The lint of the layers, on a small tree that has the project's own table."""

import shutil
import subprocess

import pytest

from tests.support.swarm import ROOT


def check(tree, path, text):
    for folder in ("agentd", "swarmctl", "lib", "docs", path.rpartition("/")[0]):
        (tree / folder).mkdir(parents=True, exist_ok=True)
    shutil.copy(ROOT / "docs/architecture.md", tree / "docs")
    (tree / path).write_text(text + "\n")
    return subprocess.run([ROOT / "scripts/check-layers", tree], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("path", "text", "fault"),
    [
        ("agentd/run/a.c", '#include "agentd/api/route.h"', "must not include agentd/api/route.h"),
        ("agentd/api/routes/a.c", '#include "agentd/front/users.h"', "agentd/api must not include"),
        ("lib/base/a.h", '#include "lib/net/url.h"', "must not include"),
        ("swarmctl/verbs/a.c", '#include "agentd/store/journal.h"', "must not include"),
        ("swarmctl/runtime/cluster/a.c", '#include "swarmctl/runtime/docker/docker.h"', "must not include"),
        ("agentd/run/a.c", '#include "agentd/store/../api/route.h"', "must not include"),
        ("agentd/a.c", "", "not among the layers"),
        ("agentd/tools/a.c", 'query("SELECT 1");', "SQL belongs in agentd/store"),
        ("agentd/tools/a.sql", "-- tables", "SQL belongs in agentd/store"),
    ],
)
def test_a_file_out_of_order_fails(tmp_path, path, text, fault):
    done = check(tmp_path, path, text)
    assert done.returncode and done.stderr.startswith(f"{path}:1: ") and fault in done.stderr


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("agentd/api/routes/a.c", '#include "agentd/api/route.h"\n#include "agentd/run/run.h"'),
        ("swarmctl/runtime/cluster/a.c", '#include "swarmctl/runtime/runtime.h"\n#include "lib/net/url.h"'),
        ("agentd/store/a.c", 'query("SELECT 1");'),
    ],
)
def test_a_file_in_order_passes(tmp_path, path, text):
    done = check(tmp_path, path, text)
    assert (done.returncode, done.stderr) == (0, "")
