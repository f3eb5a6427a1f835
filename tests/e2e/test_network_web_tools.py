"""The tools that connect from the daemon obey the network policy, in each runtime."""

import socketserver
from urllib.parse import urlsplit

import pytest

from tests.support.collector import Collector, attributes_of
from tests.support.network_team import (
    ASKING,
    FETCH,
    LISTED,
    SHELL,
    fetch,
    member,
    shell,
    team_on_internet,
)
from tests.support.swarm import wait_for


def api(name, endpoint):
    config = {"name": name, "endpoint": endpoint, "instruction": name, "args": {"part": {"type": "string"}}}
    return {"type": "api", "api_config": config}


def moved(location):
    return 302, {"Location": location}, ""


@pytest.mark.parametrize("runtime", ["process", "docker"])
def test_one_policy_governs_requests_and_programs(tmp_path, runtime):
    with team_on_internet(tmp_path, runtime) as team:
        with team.net.on_host():
            collector = team.net.enter_context(Collector())
        team.swarm.env |= {
            "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url,
            "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
            "OTEL_BSP_SCHEDULE_DELAY": "10",
        }
        listed, _, _, *closed = map(
            team.site, [f"{name}.test" for name in "listed given asked denied other".split()]
        )
        closed.append(inner := team.site("inner.test", private=True))
        listed.pages["/away"] = moved("http://denied.test/")
        endpoints = {
            "given": "given.test",
            "barred": "denied.test",
            "filled": "${part}.test",
            "hidden": "moved.test",
        }
        apis = [api(name, f"http://{host}/") for name, host in endpoints.items()]
        policy = {**ASKING, "allow": ["listed.test", "*.wild.test"]}
        team.net.names["a.wild.test"] = inner.address
        team.swarm.up({"root": member("root", policy, FETCH, SHELL, *apis)})
        team.net.names["moved.test"] = inner.address  # so it was never trusted as private

        made = [fetch("http://listed.test/"), ["given", {}], ["barred", {}], fetch("http://listed.test/away")]
        run = team.start("root", [*made, fetch("http://a.wild.test/"), ["hidden", {}]])
        page, given, barred, redirected, wild, hidden = team.results(run)
        assert (page, given) == ("page of listed", "page of given")
        assert all(text.count("network.deny` in") == 1 for text in [barred, redirected])
        assert all("private or link-local" in text for text in [wild, hidden])
        assert ("given", "given.test", "given") in team.verdicts(run)

        run = team.start("root", ["filled", {"part": "other"}])
        assert team.settle(run, approve=False)["host"] == "other.test"
        assert "did not allow" in team.results(run)[0]
        assert not any(site.seen for site in closed)

        get = "exec 3<>/dev/tcp/asked.test/80 && printf 'GET / HTTP/1.0\\r\\n\\r\\n' >&3 && tail -n 1 <&3"
        run = team.start("root", shell(get), fetch("http://asked.test/"))
        assert team.settle(run, approve=True)["host"] == "asked.test"
        assert team.results(run) == ["page of asked"] * 2

        def exported():
            events = (attributes_of(event) for _, span in collector.spans for event in span.events)
            return {(event["server.address"], event["agentd.network.verdict"]) for event in events}

        wait_for(lambda: {("asked.test", "approved"), ("denied.test", "denied")} <= exported())
        listing = team.swarm.json("network")
        assert listing["allow"] == ["a.wild.test", "asked.test", "listed.test", "moved.test"]
        team.swarm.ctl("restart")
        assert team.swarm.json("network") == listing


def test_a_toolset_narrows_the_policy_and_opens_only_the_addresses_that_it_lists(tmp_path):
    with team_on_internet(tmp_path) as team:
        listed, other = team.site("listed.test"), team.site("other.test")
        inner, blocked = team.site("inner.test", private=True), team.site("sub.listed.test")
        listed.pages["/robots.txt"] = moved("http://sub.listed.test/")
        domains = {"allowed_domains": ["listed.test"]}, {"blocked_domains": ["sub.listed.test"]}
        private = {**FETCH, "allow_private_ips": [inner.address]}
        agents = {
            "only": member("only", "public", {**FETCH, **domains[0]}),
            "except": member("except", "public", {**FETCH, **domains[1]}),
            "inside": member("inside", "public", private),
            "closed": member("closed", LISTED, private),
        }
        team.swarm.up(agents)
        assert 'add "other.test" to `allowed_domains`' in team.use("only", fetch(other.url))[0]
        by_robots, private_one = team.use("except", [fetch(listed.url), fetch(inner.url)])
        assert "blocked_domains" in by_robots and '[public, "inner.test"]' in private_one
        both = [fetch(inner.url), fetch(f"http://{inner.address}/")]
        assert all("was refused" in text for text in team.use("closed", both))
        assert not other.seen and not blocked.seen and not inner.seen
        assert team.use("inside", both) == ["page of inner"] * 2


class CompanyProxy(socketserver.StreamRequestHandler):
    """Answers every request itself, in a tunnel too."""

    def handle(self):
        method, target, _ = self.read_head()
        self.server.seen.append(urlsplit(target if "//" in target else f"//{target}").hostname)
        if method == "CONNECT":
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            self.read_head()
        self.wfile.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 7\r\n\r\nproxied")

    def read_head(self):
        first = self.rfile.readline().decode().split()
        while self.rfile.readline().strip():
            pass
        return first


def test_fetch_works_behind_a_proxy_that_alone_resolves_names(tmp_path):
    with team_on_internet(tmp_path) as team:
        proxy = team.net.tcp("proxy.test", 3128, private=True, handler=CompanyProxy)
        team.net.address("inner.test", private=True)
        team.swarm.env["http_proxy"] = f"http://{proxy.address}:3128"
        team.swarm.up({"root": member("root", {"allow": ["public"], "deny": ["denied.test"]}, FETCH)})
        urls = [f"http://{name}.test/" for name in ["outside", "inner", "denied"]]
        outside, inner, denied = team.use("root", list(map(fetch, urls)))
        assert outside == "proxied" and "private" in inner and "network.deny" in denied
        assert set(proxy.seen) == {"outside.test"}
