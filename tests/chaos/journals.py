"""Checks the files that a swarm keeps. A backup has them as of one instant, on any runtime."""

import contextlib
import sqlite3
import tarfile
import tempfile
from collections import Counter
from pathlib import Path

from tests.support.journal import check_blobs

FAULTS = {
    "records without a run": "SELECT id FROM records WHERE id >> 32 NOT IN "
    "(SELECT number FROM runs UNION SELECT number FROM pruned_runs)",
    "gaps in a run's records": "SELECT id >> 32 AS run FROM records WHERE run IN (SELECT number FROM runs) "
    "GROUP BY run HAVING max(id & 0xffffffff) + 1 != count(*)",
    "runs without records": "SELECT number FROM runs WHERE number << 32 NOT IN (SELECT id FROM records)",
    "runs that do not know their end": "SELECT number FROM runs JOIN records ON id >> 32 = number "
    "WHERE type = 'ended' AND (status IS NULL OR ended_record IS NOT id)",
    "broken threads": "SELECT number FROM runs WHERE previous AND previous NOT IN (SELECT number FROM runs)",
}


def check_journal(path):
    with contextlib.closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        for fault, query in FAULTS.items():
            assert not (found := db.execute(query).fetchmany(5)), f"{path} has {fault}: {found}"
        (records,) = db.execute("SELECT count(*) FROM records").fetchone()
    return Counter(records=records, blobs=check_blobs(path))


def check_journals(swarm):
    """Returns how many records and blobs they have in all."""
    with tempfile.TemporaryDirectory() as scratch:
        swarm.ctl("backup", f"{scratch}/backup.tar.gz")
        with tarfile.open(f"{scratch}/backup.tar.gz") as tar:
            tar.extractall(scratch, [entry for entry in tar if "/journal/" in entry.name], filter="data")
        journals = list(Path(scratch).glob("agents/*/journal/journal.db"))
        assert len(journals) == len(swarm.json("status")["agents"])
        return sum(map(check_journal, journals), Counter())
