"""The load of real work that the benchmarks, the soak and the crash test share.

    with RealWork() as work:
        work.up(swarm, ["lead", "mid", "worker"])
        job = work.job(turns=300, via=["mid", "worker"])
        job.check(swarm.invoke(job.message))

Each agent has 50 tools. The last agent of a job calls one in each turn, after streaming its reasoning, and
gets 5 to 50 KB of real text. Its context soon fills, and is compacted again and again.
"""

from .job import Job
from .model import RealWork

__all__ = ["Job", "RealWork"]
