"""Converting the release's journals to format 2, despite kills, a full disk and damage."""

import contextlib
import itertools
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import tarfile
from types import SimpleNamespace

import httpx
import pytest

from tests.release.comparing import assert_none, differences
from tests.release.team import Versioned
from tests.support.journal import check_blobs, journal_of, records_of
from tests.support.model_server import ModelServer, call, calls, say
from tests.support.real_work.corpus import Corpus
from tests.support.small_disk import small_disk
from tests.support.swarm import agent
from tests.support.teams import transfer

TEAM = {"lead": agent("lead", collaborators=["aide"]), "aide": agent("aide")}
HANDOFFS = 12
MB = 1 << 20
PAGE = 4096

pytestmark = pytest.mark.xdist_group("conversion")


@pytest.fixture(scope="module")
def past(tmp_path_factory):
    """The release's journal of `lead`: a thread, whose second run has many handoffs, and another run."""
    base, corpus = tmp_path_factory.mktemp("format1"), Corpus(1)

    def lead(asked):
        is_long = asked.last_user == "long" and asked.turn < HANDOFFS
        return transfer("aide", corpus.take(40_000, 40_000).text) if is_long else say("done")

    with ModelServer() as model:
        model.on("lead", lead)
        model.on("aide", lambda _: say(corpus.take(30_000, 30_000).text))
        swarm = Versioned(base, "process", model)
        try:
            swarm.up({name: {**keys, "context_window": 2_000_000} for name, keys in TEAM.items()})
            thread = [swarm.invoke(message, thread_id="k") for message in ("plum", "long", "fig")]
            runs = [*thread, swarm.invoke("pear", yolo=True)]
            assert {run["status"] for run in runs} == {"completed"}
            spec = shutil.copy(journal_of(swarm, "lead").parents[1] / "spec.json", base)
            swarm.ctl("down")
            journal = shutil.copy(journal_of(swarm, "lead"), base / "format1.db")
        finally:
            swarm.close()
    return SimpleNamespace(journal=journal, spec=spec, runs=runs, bin=swarm.todays_bin, env=swarm.env)


def query(journal, sql):
    with contextlib.closing(sqlite3.connect(journal)) as db, db:
        return db.execute(sql).fetchall()


def state_with(past, folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    return shutil.copy(past.journal, folder / "journal.db")


def injecting(call, what):
    return ["strace", "-f", "-o", "/dev/null", "-e", call, "-e", f"inject={call}:{what}"]


@contextlib.contextmanager
def daemon(past, journal, tracer=()):
    command = [past.bin / "agentd", "--spec", past.spec, "--state", journal.parent, "--listen", "127.0.0.1:0"]
    options = {"stderr": subprocess.PIPE, "text": True, "env": past.env, "start_new_session": True}
    with subprocess.Popen([*tracer, *command], **options) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def converts(past, journal, tracer=()):
    """Whether a daemon got to the end of the conversion."""
    with daemon(past, journal, tracer) as process:
        return any("converted" in line or "is ready" in line for line in process.stderr)


def content(journal):
    check_blobs(journal)
    assert query(journal, "PRAGMA integrity_check") == [("ok",)]
    tables = query(journal, "SELECT name, sql FROM sqlite_schema ORDER BY name")
    return tables, query(journal, "SELECT * FROM runs"), list(records_of(journal))


@pytest.fixture(scope="module")
def converted(past, tmp_path_factory):
    """By one daemon that nothing disturbed."""
    journal = state_with(past, tmp_path_factory.mktemp("converted"))
    assert converts(past, journal)
    return SimpleNamespace(journal=journal, content=content(journal))


def test_every_record_keeps_its_place_and_all_that_it_had(past, converted):
    old = [[id, json.loads(body)] for id, body in query(past.journal, "SELECT * FROM records ORDER BY id")]
    ids = query(converted.journal, "SELECT id FROM records ORDER BY id")
    new = [[id, record] for (id,), (_, record) in zip(ids, records_of(converted.journal), strict=True)]
    assert_none(differences(old, new))


def test_the_file_shrinks_to_less_than_a_quarter(past, converted):
    assert converted.journal.stat().st_size < past.journal.stat().st_size / 4


def test_it_has_the_tables_of_a_new_journal(past, converted, tmp_path):
    assert converts(past, journal := tmp_path / "journal.db")
    names = "SELECT type, name FROM sqlite_schema ORDER BY name"
    assert query(converted.journal, names) == query(journal, names)


def test_a_kill_at_any_sync_loses_nothing(past, converted, tmp_path):
    for nth in itertools.count(1):
        journal = state_with(past, tmp_path / "state")
        if converts(past, journal, injecting("fdatasync", f"signal=KILL:when={nth}")):
            break
        assert converts(past, journal)
        assert content(journal) == converted.content, nth
    assert nth > 12, "not every batch is synced"


def test_a_daemon_that_is_killed_again_and_again_gets_to_the_end(past, converted, tmp_path):
    journal, cuts = state_with(past, tmp_path / "state"), set()
    for nth in range(300, 3000, 37):
        if converts(past, journal, injecting("pwrite64", f"signal=KILL:when={nth}")):
            break
        shutil.copytree(journal.parent, copy := tmp_path / str(nth))  # reading it would empty the log
        cuts.update(query(copy / "journal.db", "SELECT count(*) FROM records"))
    assert content(journal) == converted.content
    assert len(cuts) > 3


def test_a_full_disk_loses_nothing(past, converted, tmp_path):
    journal = state_with(past, tmp_path / "state")
    with small_disk(journal.parent, 30) as disk:
        for room in (0, 200_000, 400_000, 800_000):
            disk.fill(leaving=room)
            with daemon(past, journal) as process:
                assert process.wait() == 1 and "free some disk space" in process.stderr.read()
        disk.fill(leaving=6 * MB)
        assert converts(past, journal)
        assert content(journal) == converted.content


def with_journal(past, old):
    """Gives the swarm, which is down, that journal."""
    old.up(TEAM)
    old.ctl("down")
    return shutil.copy(past.journal, journal_of(old.upgrade(), "lead"))


def spoil_record(journal):
    query(journal, "UPDATE records SET body = substr(body, 1, 99) WHERE id = (2 << 32) + 20")


def zero_page(journal, kind):
    sql = f"SELECT pageno FROM dbstat WHERE name = 'records' AND pagetype = '{kind}' ORDER BY path"
    pages = query(journal, sql)
    with journal.open("r+b") as file:
        file.seek((pages[len(pages) // 2][0] - 1) * PAGE)
        file.write(bytes(PAGE))


HARMS = {
    "record": spoil_record,
    "leaf": lambda journal: zero_page(journal, "leaf"),
    "overflow": lambda journal: zero_page(journal, "overflow"),
}


@pytest.mark.parametrize("harm", HARMS)
def test_damage_to_one_run_is_reported_and_costs_no_other(past, old, harm):
    HARMS[harm](with_journal(past, old))
    old.up()
    assert [run["result"] for run in old.get("/runs")["runs"]] == ["done"] * 4
    assert old.answer("hello") == "lead heard hello"
    for run in past.runs[::2]:
        assert old.events(run["trace_id"])[-1]["type"] == "RUN_FINISHED"
    with contextlib.suppress(httpx.HTTPError):
        old.events(past.runs[1]["trace_id"])
    assert "its journal is damaged" in old.ctl("status", status=None).stdout


def test_a_damaged_first_record_stops_neither_the_upgrade_nor_a_prune(past, old):
    query(with_journal(past, old), "UPDATE records SET body = substr(body, 1, 99) WHERE id = 4 << 32")
    old.up()
    for path in ("/audit", "/agents/lead/audit"):
        assert len(old.get(path, action="run.start")["entries"]) == 4
    assert old.json("prune", "--older-than", "0s") == {"runs": 4}


@pytest.mark.parametrize("name", ["runs", "runs_by_thread"])
def test_a_journal_whose_list_of_runs_is_damaged_is_reported_and_left_as_it_is(past, tmp_path, name):
    journal = state_with(past, tmp_path / "state")
    [(page,)] = query(journal, f"SELECT pageno FROM dbstat WHERE name = '{name}'")
    with journal.open("r+b") as file:
        file.seek((page - 1) * PAGE)
        file.write(b"U" * PAGE)
    before = journal.read_bytes()
    with daemon(past, journal) as process:
        said = "".join(itertools.takewhile(lambda line: "is ready" not in line, process.stderr))
    assert "its journal is damaged" in said
    assert query(journal, "PRAGMA user_version") == [(1,)] and journal.read_bytes() == before


def test_a_result_that_the_release_saved_stays_for_as_long_as_its_run(old, model):
    def lead(asked):
        if asked.turn == 0:
            return transfer("aide", asked.last_user)
        return calls(call("user_prompt", message="Well?")) if asked.last_user == "plum" else say("done")

    model.on("lead", lead)
    model.on("aide", lambda asked: say(asked.last_user * 3000))
    team = {**TEAM, "lead": {**TEAM["lead"], "toolsets": [{"type": "user_prompt"}]}}
    old.up(team, limits={"max_tool_result_bytes": 4000})
    old.invoke("pear")
    waiting = old.invoke("plum")

    def saved_after_prune():
        old.ctl("prune", "--older-than", "0s")
        old.ctl("down")
        return query(journal_of(old, "lead"), "SELECT substr(body, 1, 4) FROM items WHERE store = 'results'")

    old.upgrade().up()
    assert saved_after_prune() == [("plum",)]
    old.up()
    old.ctl("cancel", waiting["trace_id"])
    old.wait(waiting["trace_id"])
    assert saved_after_prune() == []


def test_up_waits_for_a_long_conversion_and_says_so(past, old, tmp_path):
    log = with_journal(past, old).with_suffix(".db-wal")
    slowly = [*injecting("fdatasync", "delay_enter=1300ms:when=1"), "-P", log, "--daemonize"]
    env = {**old.env, "ASAN_OPTIONS": old.env["ASAN_OPTIONS"] + ":detect_leaks=0"}  # a tracer rules that out
    with (said := tmp_path / "said").open("w") as out:
        up = old.command("up", "--runtime", "process", "--port", "0")
        subprocess.run([*slowly, *up], cwd=old.dir, env=env, stdout=out, stderr=out, check=True)
    notices = [line for line in said.read_text().splitlines() if "converting" in line]
    assert notices[:1] == ["  lead: converting its journal to a new format: 0% of its runs are done"]
    old.connect()
    assert old.run(past.runs[1]["trace_id"])["result"] == "done"


def test_a_backup_leaves_the_releases_journal_as_it_is(past, old, tmp_path):
    journal = with_journal(past, old)
    old.ctl("backup", archive := tmp_path / "saved.tar.gz")
    with tarfile.open(archive) as tar:
        saved = tar.extractfile("agents/lead/journal/journal.db").read()
    assert saved == journal.read_bytes() == past.journal.read_bytes()


def test_a_backup_of_an_unfinished_conversion_restores_whole(past, old, tmp_path):
    journal = with_journal(past, old)
    assert not converts(past, journal, injecting("pwrite64", "signal=KILL:when=900"))
    assert query(journal, "SELECT count(*) FROM old_runs") == [(3,)]
    old.ctl("backup", archive := tmp_path / "saved.tar.gz")
    old.ctl("restore", "--replace", archive)
    old.up()
    assert [old.run(run["trace_id"])["result"] for run in past.runs] == ["done"] * 4
    entries = old.get("/agents/lead/audit", action="run.start")["entries"]
    starts = [(entry["target"], bool(entry.get("detail"))) for entry in entries]
    assert starts == [(run["trace_id"], run is past.runs[-1]) for run in reversed(past.runs)]
