"""The dashboard's server side: files, sessions, other origins, the activity stream and the chosen model."""

import contextlib
import json
import os
import signal
import sqlite3
import stat
from pathlib import Path

import httpx
import pytest

from tests.support.front_store import front_store_of
from tests.support.model_server import say
from tests.support.swarm import KEY, ROOT, agent, read_events, wait_for
from tests.support.swarm_state import specs
from tests.support.teams import kill, shell, shell_agent, transfer, wait_until_back


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def redeem(client, code):
    return client.post("/sessions", headers={"Sign-In-Code": code})


def open_session(client, token):
    code = client.post("/sign-in-links", headers=bearer(token)).json()["code"]
    return bearer(redeem(client, code).json()["token"])


def test_files_origins_and_sessions(swarm):
    swarm.up({"lead": agent("lead")}, allowed_hosts=["https://Agents.example.com/"])
    client = httpx.Client(base_url=swarm.url, trust_env=False)
    web = ROOT / "agentd/front/web"
    for file in [*web.rglob("*.js"), *web.rglob("*.css")]:
        assert client.get(f"/web/{file.relative_to(web)}").content == file.read_bytes()
    page = client.get("/")
    policy = page.headers["content-security-policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    assert client.get("/", headers={"If-None-Match": page.headers["etag"]}).status_code == 304
    assert client.get("/web/..%2fpage.c").status_code == 404

    admin, host = bearer(swarm.token), swarm.url.removeprefix("http://")
    rebound, listed = {"Host": "rebound.example:9000"}, "https://agents.example.com"
    for status, path, headers in [
        (200, "/me", {**admin, "Origin": swarm.url, "Sec-Fetch-Site": "same-origin"}),
        (403, "/me", {**admin, "Origin": "http://127.0.0.1:1"}),
        (403, "/me", {**admin, "Origin": "null"}),
        (403, "/me", {**admin, "Origin": f"http://{host}.example"}),
        (403, "/me", {**admin, "Sec-Fetch-Site": "same-site"}),
        (403, "/me", {**admin, **rebound, "Origin": "http://rebound.example:9000"}),
        (200, "/me", {**admin, **rebound}),  # not a browser
        (401, "/me", {"Cookie": f"session={swarm.token}"}),
        (403, "/", rebound),
        (200, "/health", rebound),  # probes go by any name
        (403, "/", {"Host": "127.0.0.1.example"}),
        (403, "/", {"Host": "agents.example.com.example"}),
        (403, "/", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "iframe"}),
        (200, "/", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}),
        *(
            (200, "/", {"Host": name})
            for name in ["LOCALHOST:1", "[::1]:9000", "lead.:9000", "agents.example.com"]
        ),
        (200, "/me", {**admin, "Origin": listed}),
        (403, "/me", {**admin, "Origin": f"{listed}:8443"}),
    ]:
        response = client.get(path, headers=headers)
        assert response.status_code == status, (path, headers)
        assert not [name for name in response.headers if name.startswith(("access-control", "set-cookie"))]

    # The link never stands in a command line, which other users of the machine can read.
    opener = swarm.dir / "opener"
    opener.write_text('#!/bin/sh\necho "$@" > opening; mv opening opened\n')
    opener.chmod(0o755)
    link = swarm.ctl("dashboard", env={"BROWSER": str(opener)}).stdout.strip()
    wait_for((swarm.dir / "opened").exists)
    opened = Path((swarm.dir / "opened").read_text().strip())
    assert link in opened.read_text() and stat.S_IMODE(opened.stat().st_mode) == 0o600

    code = link.removeprefix(f"{swarm.url}/#/sign-in/")
    assert client.get("/me", headers=bearer(code)).status_code == 401
    token = redeem(client, code).json()["token"]
    assert [redeem(client, other).status_code for other in (code, token, swarm.token, "")] == [401] * 4
    assert client.post("/sign-in-links", headers=bearer(token)).status_code == 403


def test_a_session_ends_with_its_streams_and_never_outlasts_the_port(swarm):
    swarm.up({"lead": agent("lead")})
    client = httpx.Client(base_url=swarm.url, trust_env=False, timeout=30)
    hers = swarm.http.post("/users", json={"name": "alice", "agents": ["lead"]}).json()["token"]

    def is_open(session):
        return client.get("/me", headers=session).status_code == 200

    def ends(session, act):
        with client.stream("GET", "/activity", headers=session) as stream:
            lines = read_events(stream)
            next(lines)
            act()
            with pytest.raises(httpx.RemoteProtocolError):
                list(lines)
        return not is_open(session)

    oldest, leaving, staying = (open_session(client, swarm.token) for _ in range(3))
    assert ends(leaving, lambda: client.delete("/sessions/current", headers=leaving).raise_for_status())
    assert ends(oldest, lambda: [open_session(client, swarm.token) for _ in range(31)])
    assert ends(open_session(client, hers), lambda: swarm.ctl("user", "remove", "alice"))
    assert is_open(staying)

    # The supervisor keeps the socket through a crash. Adding a user waits for the disk.
    expired = open_session(client, swarm.http.post("/users", json={"name": "bob"}).json()["token"])
    swarm.http.post("/users", json={"name": "carol"}).raise_for_status()
    pid, store = swarm.pid("lead"), front_store_of(swarm)
    supervisor = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
    os.kill(supervisor, signal.SIGSTOP)
    try:
        os.kill(pid, signal.SIGKILL)
        with contextlib.closing(sqlite3.connect(store, timeout=30)) as database, database:
            database.execute(
                "UPDATE sessions SET expires_ms = 1"
                " WHERE credential = (SELECT body ->> 'credential' FROM users WHERE name = 'bob')"
            )
    finally:
        os.kill(supervisor, signal.SIGCONT)
    wait_until_back(swarm, "lead", pid)
    assert is_open(staying) and not is_open(expired)

    swarm.ctl("down")
    assert staying["Authorization"].split()[1].encode() not in store.read_bytes()
    swarm.up()
    client.base_url = swarm.url
    assert not is_open(staying)


def test_activity_tells_each_person_of_their_own(swarm, model):
    model.script("lead", [transfer("ops"), say("done")])
    model.script("ops", [shell("true"), say("done")])
    swarm.up({"lead": agent("lead", collaborators=["ops"]), "ops": shell_agent("ops", asks=True)})
    alice = bearer(swarm.http.post("/users", json={"name": "alice", "agents": ["ops"]}).json()["token"])
    assert swarm.http.get("/agents/lead/activity", headers=alice).status_code == 403
    assert [row["peers"] for row in swarm.http.get("/agents").json()["agents"]] == [["ops"], []]
    with (
        swarm.http.stream("GET", "/activity") as all_,
        swarm.http.stream("GET", "/activity", headers=alice) as own,
    ):
        lines, hers = read_events(all_), read_events(own)
        (question,) = swarm.invoke()["questions"]
        line = next(line for line in lines if line["agent"] == "lead" and line["waiting_runs"])
        assert line["questions"] == [question["id"]] and line["handoffs"] == {
            "ops": {"active": 1, "total": 1}
        }
        line = next(line for line in hers if line["agent"] != "ops" or line["waiting_runs"])
        assert (line["agent"], line["questions"]) == ("ops", [])
        swarm.http.post(f"/questions/{question['id']}", json={"approve": True})
        line = next(line for line in lines if line["agent"] == "lead" and not line["active_runs"])
        assert line["handoffs"] == {"ops": {"active": 0, "total": 1}}


def test_a_chosen_model_lasts_until_it_is_taken_back(swarm, model):
    swarm.env["OTHER_KEY"] = "sk-other-0123456789abcdefghij"
    models = {
        "big": {"provider": "openai", "model": "big"},
        "rival": {"provider": "anthropic", "model": "rival"},
        "paid": {"provider": "openai", "model": "paid", "token_key": "OTHER_KEY"},
    }
    agents = {"lead": agent("lead"), "writer": agent("writer")}
    swarm.up(agents, models=models)

    def choose(label="openai/big"):
        return swarm.http.put("/agents/writer/model", json={"model": label})

    def used(**fields):
        assert swarm.invoke(agent="writer", **fields)["status"] == "completed"
        return model.requests()[-1].model

    assert swarm.http.get("/agents/writer/status").json()["models"] == ["openai/writer", "openai/big"]
    assert swarm.env["OTHER_KEY"] not in json.dumps(specs(swarm))
    refusal = choose("openai/paid")
    assert refusal.status_code == 400 and "openai/writer, openai/big" in refusal.text
    assert used(thread_id="before") == "writer"
    assert KEY not in choose().raise_for_status().text
    assert [used(thread_id="during"), used(thread_id="before")] == ["big", "writer"]
    kill(swarm, "writer")
    assert used() == "big"

    agents["writer"]["instruction"] = "Edited."
    assert "writer uses openai/big, not openai/writer" in swarm.up(agents, models=models).stderr
    assert used() == "big" and "Edited." in model.requests()[-1].system
    swarm.ctl("down")
    assert "no longer has openai/big" in swarm.up(agents).stderr
    assert used() == "writer"
    assert "Discarded openai/big" in swarm.up(agents, "--reset", models=models).stderr
    assert [used(), used(thread_id="during")] == ["writer", "big"]

    choose()
    assert "Kept on top" in swarm.up(None, "--model", "lead=openai/third").stderr
    assert "Discarded openai/big" in swarm.ctl("agent", "model", "writer", "openai/third").stderr
    assert used() == "third"
