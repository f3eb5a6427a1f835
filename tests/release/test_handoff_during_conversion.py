"""A handoff that an upgrade interrupts outlasts the conversion of its child's journal."""

import subprocess

from tests.release.team import hand_to
from tests.release.test_conversion import TEAM, injecting
from tests.support.journal import journal_of
from tests.support.model_server import Gate, say


def test_a_conversion_does_not_use_up_the_reconnect_timeout(old, model):
    gate = Gate()
    model.on("aide", lambda request: say(gate, "helped"))
    old.up(TEAM, limits={"reconnect_timeout": "1s"})
    top = old.invoke(hand_to("aide", "help"), detach=True)["trace_id"]
    gate.wait_reached()
    old.ctl("down")
    gate.open()

    log = journal_of(old.upgrade(), "aide").with_suffix(".db-wal")
    slowly = [*injecting("fdatasync", "delay_enter=3000ms:when=1"), "-P", log, "--daemonize"]
    env = {**old.env, "ASAN_OPTIONS": old.env["ASAN_OPTIONS"] + ":detect_leaks=0"}  # a tracer rules that out
    up = old.command("up", "--runtime", "process", "--port", "0")
    subprocess.run([*slowly, *up], cwd=old.dir, env=env, stdout=subprocess.DEVNULL, check=True)
    old.connect()
    assert old.wait(top)["result"].endswith("helped")
    assert "will re-attach: aide is converting its journal" in old.logs()
