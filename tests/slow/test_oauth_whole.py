"""OAuth where it costs more: in containers, with a real browser, and over TLS under a network policy."""

import os
import signal

import pytest
from starlette.responses import JSONResponse

from tests.e2e.test_oauth import COMMAND, TEN, script, team_of, use, use_all
from tests.support.browser import chromium
from tests.support.model_server import call, calls, say
from tests.support.network import Internet
from tests.support.oauth_server import Login, approve, oauth_server, sign_in
from tests.support.swarm import agent, wait_for
from tests.support.teams import wait_until_back


def test_ten_containers_with_kills_and_a_change_of_runtime(docker_swarm, model):
    swarm = docker_swarm
    script(model, TEN)
    with oauth_server() as server:
        assert COMMAND in swarm.up(team_of(server, TEN)).stderr
        assert sign_in(swarm)["errors"] == []
        server.expire()
        assert use_all(swarm) == {"the notes"} and len(server.refreshes()) == 1

        for stage, outcome in [("request", "the notes"), ("reply", COMMAND)]:
            server.expire()
            hold = server.hold(stage)
            trace_id = swarm.invoke("read", "a1", yolo=True, detach=True)["trace_id"]
            assert hold.reached.wait(15)
            os.kill(pid := swarm.pid("a0"), signal.SIGKILL)
            hold.release(drop=stage == "request")
            wait_until_back(swarm, "a0", pid)
            assert outcome in swarm.wait(trace_id)["result"]
            assert all(outcome in told for told in use_all(swarm))
        sign_in(swarm)

        reuses = server.provider.reuses
        for swarm.runtime in ("docker", "process", "docker"):
            swarm.ctl("down")
            swarm.up(team_of(server, ["a1", "a0"]))
            server.expire()
            assert use(swarm, by="a0") == "the notes"
        assert server.provider.reuses == reuses
        swarm.ctl("down")
        assert swarm.json("logout", "notes")["revoked"] and server.latest.revoked


def test_tools_cannot_find_the_tokens(any_swarm, model):
    swarm = any_swarm
    with oauth_server() as server:
        swarm.write({"a1": agent("a1", toolsets=[server.toolset(), {"type": "shell"}], workspace=".")})
        sign_in(swarm)
        swarm.up()
        sign_in(swarm, "--name", "waiting")
        search = (
            "find / -path /proc -prune -o -path /usr -prune -o -path /opt -prune -o -ipath '*logins*' -print"
        )
        command = f"({search}; cat /proc/*/environ /proc/*/cmdline | grep -ac 'access[-]') 2>/dev/null"
        model.script("a1", [calls(call("shell", cmd=command)), say("done")])
        swarm.invoke(yolo=True)
        found = model.requests("a1")[-1].results[0].text
        assert "logins.sealed" not in found and ".agentfile/logins" not in found and "0" in found.split()


def test_an_authorization_server_on_another_loopback_port(any_swarm, model):
    swarm = any_swarm
    script(model, TEN)
    with oauth_server() as server, oauth_server() as issuer:
        issuer.provider.sign_ins = server.provider.sign_ins
        metadata = {
            "resource": server.url,
            "authorization_servers": [issuer.base],
            "scopes_supported": ["read"],
        }
        server.overrides["/.well-known/oauth-protected-resource/mcp"] = JSONResponse(metadata)
        team = {"a0": agent("a0"), **team_of(server, ["a1"])}
        swarm.up(team)
        sign_in(swarm)
        server.expire()
        listing = issuer.base.replace("http://127.0.0.1", "localhost")
        if swarm.runtime == "docker":
            assert f'add "{listing}" to network.allow' in use(swarm)
            team["a1"]["network"] = {"allow": [listing]}
            swarm.up(team)
        assert use(swarm) == "the notes" and len(issuer.refreshes()) == 1


def test_the_older_transport_and_era(swarm, model):
    script(model, TEN)
    with oauth_server(transport="sse") as server:
        assert COMMAND in swarm.up(team_of(server, ["a0", "a1"], transport_type="sse")).stderr
        assert sign_in(swarm)["errors"] == []
        server.expire()
        assert use(swarm) == use(swarm, by="a0") == "the notes" and len(server.refreshes()) == 1
        swarm.ctl("logout", "notes")
        assert COMMAND in use(swarm)


def test_a_real_browser(swarm, model, tmp_path):
    script(model, TEN)
    opened, opener = tmp_path / "opened", tmp_path / "browser"
    opener.write_text(f'#!/bin/sh\nprintf %s "$1" >{opened}.part && mv {opened}.part {opened}\n')
    opener.chmod(0o755)
    swarm.env["BROWSER"] = str(opener)
    with oauth_server() as server, chromium() as browser:
        swarm.up(team_of(server, ["a1"]))
        with swarm.spawn("login", "notes") as login:
            wait_for(opened.exists)
            page = browser.new_page()
            page.goto(opened.read_text())
            page.get_by_role("button", name="Allow").click()
            page.get_by_text("You are signed in.").wait_for()
            assert login.communicate(timeout=30)[0].endswith("Signed in to notes.\n")
        assert use(swarm) == "the notes"


@pytest.fixture
def public(tmp_path):
    """https://notes.test, whose authorization server is https://id.test."""

    def serve(name):
        address = net.address(name)
        with net.inside():
            return net.enter_context(oauth_server(address, name, net.authority.issue(name, address)))

    with Internet(tmp_path) as net:
        net.server, net.issuer = serve("notes.test"), serve("id.test")
        net.issuer.provider.sign_ins = net.server.provider.sign_ins
        name_issuer(net, net.issuer.base)
        script(net.model, TEN)
        yield net


def name_issuer(net, issuer):
    metadata = {"resource": net.server.url, "authorization_servers": [issuer], "scopes_supported": ["read"]}
    net.server.overrides["/.well-known/oauth-protected-resource/mcp"] = JSONResponse(metadata)


def sign_in_inside(net):
    login = Login(net.swarm)
    address = login.address.replace("id.test", net.address("id.test"), 1)
    with net.inside():
        return login.finish(approve(address) + "\n")


def test_each_agent_s_own_policy_governs_the_server_and_the_refresh(public):
    swarm, server = public.swarm, public.server
    policies = {
        "a0": "none",
        "a1": {"allow": ["id.test"]},
        "a2": {"allow": ["public"], "deny": ["id.test"]},
        "a3": {"allow": ["public"], "deny": ["notes.test"]},
    }
    team = {
        name: agent(name, toolsets=[server.toolset()], network=policy) for name, policy in policies.items()
    }
    swarm.up(team)
    sign_in_inside(public)
    assert [use(swarm, by=name) for name in ("a0", "a1", "a2")] == ["the notes"] * 3
    assert "notes.test" in swarm.ctl("status").stdout and use(swarm, by="a3") != "the notes"
    server.expire()
    assert "id.test" in use(swarm, by="a0") and "id.test" in use(swarm, by="a2")
    assert not public.issuer.refreshes()
    assert use(swarm, by="a1") == use(swarm, by="a2") == "the notes"
    del team["a3"]["network"]
    assert "warning" not in swarm.up(team).stderr
    assert use(swarm, by="a3") == "the notes"
    assert not any("authorization" in request.headers for request in public.issuer.seen)


def test_a_public_server_cannot_name_a_private_address(public):
    swarm = public.swarm.write(team_of(public.server, ["a1"]))
    inner, local = public.web("inner.test", tls=True, private=True), public.web("localhost", 0)
    for url in (inner.url, f"https://{inner.address}", local.url, local.url.replace("http", "https")):
        name_issuer(public, url)
        assert swarm.ctl("login", "notes", status=1).stdout == ""
        name_issuer(public, public.issuer.base)
        for spoilt in ("authorization", "token", "registration"):
            urls = {f"{name}_endpoint": f"https://id.test/{name}" for name in ("authorization", "token")}
            metadata = {"issuer": public.issuer.base, "code_challenge_methods_supported": ["S256"], **urls}
            metadata |= {"registration_endpoint": "https://id.test/register", f"{spoilt}_endpoint": url}
            public.issuer.overrides["/.well-known/oauth-authorization-server"] = JSONResponse(metadata)
            done = swarm.ctl("login", "notes", status=1)
            assert done.stdout == "" and ("network.allow" in done.stderr or "not an https URL" in done.stderr)
    assert inner.seen == local.seen == []


def test_a_token_endpoint_that_turns_private_gets_no_token(public):
    swarm, server = public.swarm, public.server
    swarm.write(team_of(server, ["a1"]))
    sign_in_inside(public)
    inner = public.web("inner.test", tls=True, private=True)
    public.names["id.test"] = inner.address
    server.expire()
    assert "private" in swarm.up().stderr
    assert inner.seen == [] and not public.issuer.refreshes()
