"""An agent's journal, as a file."""

import contextlib
import shutil
import sqlite3


def journal_of(swarm, name):
    return next(path for path in swarm.home.rglob("journal.db") if name in path.parts)


def cuts_of_journal(swarm, name):
    """Stops the swarm and ends its one run's records at each in turn. Yields the types of those kept."""
    swarm.ctl("down")
    journal, whole = journal_of(swarm, name), swarm.reports.parent / "whole.db"
    shutil.copy(journal, whole)
    with contextlib.closing(sqlite3.connect(whole)) as db:
        kinds = [kind for (kind,) in db.execute("SELECT type FROM records ORDER BY id")]
    for count in range(1, len(kinds)):
        shutil.copy(whole, journal)
        with contextlib.closing(sqlite3.connect(journal)) as db, db:
            db.execute("DELETE FROM records WHERE id & 0xffffffff >= ?", [count])
            db.execute("UPDATE runs SET unsettled = 1, status = NULL, ended_record = NULL")
        yield kinds[:count]
        swarm.ctl("down")
