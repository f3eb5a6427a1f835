"""What a webhook's sender or a schedule asked for is not dropped in silence."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.swarm import agent
from tests.support.swarm_state import agent_dir


@pytest.mark.parametrize(
    ("fields", "context"),
    [
        ({"order": 17}, {"order": 17}),
        ({"order": 17, "context": {"shop": "north"}}, {"order": 17, "context": {"shop": "north"}}),
        ({"context": {"shop": "north"}, "thread_id": "orders"}, {"shop": "north"}),
    ],
)
def test_a_senders_own_fields_reach_the_model(swarm, model, fields, context):
    swarm.up({"root": agent("root", triggers=[{"type": "webhook", "endpoint": "/push"}])})
    swarm.wait(swarm.http.post("/push", json={"message": "Check it", **fields}).json()["run_id"])
    message, _, given = model.requests()[0].last_user.partition("\n\nContext:\n")
    assert (message, json.loads(given or "null")) == ("Check it", context)


def test_ticks_that_are_too_late_to_run_are_named_in_the_log_once(swarm):
    tick = datetime.now(UTC).replace(minute=0, second=0, microsecond=0) - timedelta(hours=5)
    swarm.up({"root": agent("root", triggers=[{"type": "schedule", "cron": f"0 {tick.hour} * * *"}])})
    swarm.json("trigger", "list")
    assert "missed" not in swarm.logs()
    swarm.ctl("down")
    with closing(sqlite3.connect(agent_dir(swarm, "root") / "state/journal.db")) as journal, journal:
        journal.execute("UPDATE schedules SET last = ?", [int((tick - timedelta(days=1)).timestamp())])
    swarm.up()
    swarm.json("trigger", "list")
    assert swarm.logs().count(f"missed its ticks from {tick.isoformat()}") == 1
