"""The kernel's accounts of a process."""

import re
from pathlib import Path


def wakeups(*pids):
    statuses = (path.read_text() for pid in pids for path in Path(f"/proc/{pid}/task").glob("*/status"))
    return sum(int(count) for text in statuses for count in re.findall(r"ctxt_switches:\s+(\d+)", text))
