"""From a file's `network` to its grants and specs. tests/slow/test_mirrors.py has the package managers."""

import json
import shutil
import subprocess
import threading
import time

import pytest

from tests.support.model_server import call
from tests.support.network import Internet
from tests.support.swarm import ROOT, agent
from tests.support.swarm_state import specs
from tests.support.tasks import unzipped, zipped
from tests.support.tool_use import assert_failed, text_of, tool_user, use

TOKEN = "token-0123456789abcdef"
UNTRUSTED = {"AGENTFILE_TRUST": ""}


@pytest.fixture
def net(tmp_path):
    with Internet(tmp_path) as internet:
        yield internet


def fetch(net, swarm, *urls):
    return use(swarm, net.model, "a", *(call("fetch", urls=[url], format="text") for url in urls))


FAULTS = {
    "allow: ['https://a.test/x']": "it is a URL",
    "allow: [bücher.test]": "xn--",
    "allow: ['a.test:1-5']": "one number",
    "allow: ['[fd00::zz]']": "no IPv6 address",
    "allow: [10.0.0.0/33]": "a range is written",
    "allow: [localhost]": "port by port",
    "allow: [none]": "is no host",
    "deny: [public]": "is no host",
    "otherwise: allow": "unknown otherwise",
    "alow: [a.test]": "unknown key",
    "credentials: {OPENAI_API_KEY: [a.test]}": "a model provider's key",
    "credentials: {HTTPS_PROXY: [a.test]}": "no credential",
    "credentials: {TWO_LINES: [a.test]}": "one line",
    "credentials: {TOKEN: []}": "needs the hosts",
    "credentials: {TOKEN: }": "nothing under it",
    "credentials: {TOKEN: [10.0.0.0/8]}": "not to a range",
    "credentials: {TOKEN: [b.a.test]}, deny: ['*.a.test'], allow: []": "which is denied",
    "allow: ['localhost:3001']}, ports: [3001], x-: {": "both the tools' own",
    "}, ports: [3000, 3000], x-: {": "listed already",
    "}, ports: [9000], x-: {": "agents listen on",
}


def test_each_fault_is_named_at_its_line(swarm):
    lines = [f"  a{i}: {{model: openai/m, network: {{{keys}}}}}" for i, keys in enumerate(FAULTS)]
    swarm.write("\n".join(["agents:", *lines]))
    errors = swarm.json("validate", status=2, env={"TOKEN": TOKEN, "TWO_LINES": "a\nb"})["errors"]
    assert [error["line"] for error in errors] == list(range(2, 2 + len(FAULTS))), errors
    for error, cause in zip(errors, FAULTS.values(), strict=True):
        assert cause in error["message"]


def test_up_needs_a_credentials_variable(swarm):
    swarm.write({"a": agent("a")}, network={"credentials": {"TOKEN": ["a.invalid"]}})
    assert swarm.json("validate")["valid"]
    assert "the variable TOKEN is not set" in swarm.ctl("up", status=2).stderr


def test_what_is_a_grant(swarm):
    (swarm.dir / ".env").write_text("OWN=own-0123456789")
    network = {
        "allow": ["public", "a.test", "*.b.test", "44.128.0.0/24", "DB.internal:5432", "10.0.0.0/8"],
        "credentials": {"TOKEN": ["a.test", "localhost:8080"], "OWN": ["a.test"]},
    }
    swarm.write({"a": agent("a", ports=[3000]), "b": agent("b", network="direct")}, network=network)
    assert [grant["message"] for grant in swarm.json("validate", env={"TOKEN": TOKEN})["grants"]] == [
        "lets its tools reach the private address db.internal:5432",
        "lets its tools reach the private addresses 10.0.0.0/8",
        "lets its tools send TOKEN to a.test",
        "lets its tools reach the private address localhost:8080",
        "lets its tools send TOKEN to localhost:8080",
        "lets its tools reach any address with no proxy, private ones included",
    ]


def test_a_name_is_looked_up_only_once_all_else_is_trusted(net):
    net.address("wiki.test", private=True), net.address("api.test", private=True), net.address("docs.test")
    api = {
        "type": "api",
        "api_config": {"name": "get", "endpoint": "https://api.test/${id}", "args": {"id": {}}},
    }
    allow = ["wiki.test", "docs.test", "*.wild.test", "localhost:8080"]
    swarm = net.swarm.write({"a": tool_user("a", api)}, network={"allow": allow})
    swarm.ctl("validate")
    swarm.ctl("up", "--runtime", "process", "--dry-run", env=UNTRUSTED)
    swarm.ctl("up", "--runtime", "process", env=UNTRUSTED, status=2)
    assert not net.lookups
    assert [grant["message"] for grant in swarm.json("trust")["grants"]] == [
        "lets its tools reach the private address localhost:8080",
        "lets its tools reach wiki.test, which leads to a private address",
        "connects to api.test, which leads to a private address",
    ]
    assert set(net.lookups) == {"wiki.test", "docs.test", "api.test"}


def test_a_name_reaches_a_private_address_once_that_is_trusted(net):
    site = net.web("wiki.test", private=True)
    site.pages["/"] = "inside"
    net.names["wiki.test"] = net.address("elsewhere.test")
    swarm = net.make_swarm(**UNTRUSTED)
    swarm.up({"a": tool_user("a", {"type": "fetch"})}, network={"allow": ["wiki.test"]})
    net.names["wiki.test"] = site.address
    assert_failed(*fetch(net, swarm, site.url), "private")
    assert "wiki.test, which leads to a private address" in swarm.ctl("up", status=2).stderr
    assert not site.seen
    swarm.ctl("up", "--trust")
    assert "inside" in text_of(*fetch(net, swarm, site.url))


def test_a_name_server_that_is_slow_holds_up_only_briefly(net):
    released = threading.Event()
    net.names["slow.test"] = lambda: released.wait(10) and "10.77.0.1"
    net.swarm.write({"a": agent("a")}, network={"allow": ["slow.test"]})
    start = time.monotonic()
    assert net.swarm.json("trust")["grants"] == []
    assert net.lookups and time.monotonic() - start < 4
    released.set()


def test_a_change_is_shown_by_a_dry_run_and_needs_no_restart(net):
    swarm, site = net.swarm, net.web("docs.test")
    site.pages["/"] = "read me"
    agents = {"a": tool_user("a", {"type": "fetch"}, {"type": "shell"})}
    swarm.up(agents, network="none")
    before = swarm.pid("a")
    assert_failed(*fetch(net, swarm, site.url), "docs.test")
    swarm.write(agents, network={"allow": ["docs.test"], "deny": ["a.test"]})
    [predicted] = swarm.json("up", "--dry-run")["agents"]
    assert predicted["change"] == "updated"
    assert predicted["network"] == {"added": ["allow docs.test", "deny a.test"], "removed": []}
    swarm.up()
    assert "read me" in text_of(*fetch(net, swarm, site.url)) and swarm.pid("a") == before
    assert "network: - allow docs.test" in swarm.write(agents).ctl("up", "--dry-run").stdout


def test_leaving_direct_closes_the_network_of_a_running_agent(net):
    site = net.web("wiki.test", private=True)
    reach = call("shell", cmd=f"curl -s --noproxy '*' http://{site.address}")
    for network in ["direct", "public"]:
        net.swarm.up({"a": tool_user("a", {"type": "shell"})}, network=network)
        use(net.swarm, net.model, "a", reach)
        assert len(site.seen) == 1


@pytest.mark.parametrize("runtime", ["process", "docker"])
def test_the_hosts_file_and_a_listed_port_of_localhost_are_reached(tmp_path, runtime):
    with Internet(tmp_path, runtime) as net:
        wiki, local, unlisted = (
            net.web("wiki.test", private=True),
            net.web("localhost", 0),
            net.web("localhost", 0),
        )
        wiki.pages["/"], local.pages["/"] = "the wiki", "the host"
        del net.names["wiki.test"]
        (tmp_path / "hosts").write_text(f"{wiki.address} Wiki.test # ours\n127.0.0.1 localhost app.test\n")
        swarm, plain = net.swarm, net.swarm.command
        with_hosts = [
            "unshare",
            "--mount",
            "sh",
            "-c",
            'mount --bind "$0" /etc/hosts && exec "$@"',
            tmp_path / "hosts",
        ]
        swarm.command = lambda *args: [*map(str, with_hosts), *plain(*args)]
        allow = ["wiki.test", f"app.test:{local.port}", f"localhost:{local.port}"]
        swarm.up({"a": tool_user("a", {"type": "fetch"})}, network={"allow": allow})
        *reached, refused = fetch(
            net, swarm, wiki.url, f"http://app.test:{local.port}", local.url, unlisted.url
        )
        assert ["the wiki" in text_of(result) for result in reached] == [True, False, False]
        assert refused.failed and not unlisted.seen


def test_the_hosts_own_public_address_is_private(net):
    site = net.web("own.test")
    with net.inside():
        subprocess.run(["ip", "address", "add", f"{site.address}/32", "dev", "lo"], check=True)
    net.swarm.up({"a": tool_user("a", {"type": "fetch"})})
    assert all(result.failed for result in fetch(net, net.swarm, site.url, f"http://{site.address}"))
    assert not site.seen


def test_without_a_sandbox_a_stated_network_is_refused(swarm):
    agents = {"a": tool_user("a", {"type": "shell"})}
    swarm.write(agents, network="public")
    assert "nothing enforces" in swarm.ctl("up", "--runtime", "process", "--no-sandbox", status=2).stderr
    assert "no network policy holds" in swarm.up(agents, "--no-sandbox").stderr


def test_an_import_asks_for_a_network_that_is_wider_than_the_swarms(swarm):
    swarm.env["TOKEN"] = TOKEN
    denied = {"deny": ["b.a.invalid"]}
    ours = {"allow": ["*.a.invalid"], **denied}
    swarm.up({"main": agent("main", network={"credentials": {"TOKEN": ["c.a.invalid"]}})}, network=ours)

    def import_with(network, status):
        manifest = {"format": 1, "name": "guest", "agent": {"instruction": "Help.", "network": network}}
        (swarm.dir / "p.zip").write_bytes(zipped({"agent.yaml": json.dumps(manifest)}))
        return swarm.ctl("agent", "import", "p.zip", status=status).stderr

    for network, excess in [
        ("public", "allow public"),
        ("direct", "direct"),
        ({"allow": ["*.invalid"], **denied}, "allow *.invalid"),
        ({"allow": ["*.a.invalid"]}, "no denial of b.a.invalid"),
        ({**ours, "otherwise": "ask"}, "otherwise ask"),
        ({**ours, "credentials": {"TOKEN": ["c.a.invalid"]}}, "credential TOKEN for c.a.invalid"),
    ]:
        assert f"wider than the swarm's, by {excess}\n" in import_with(network, None)
        assert "guest" not in specs(swarm)
    import_with({"allow": ["c.a.invalid:443"]}, 0)
    assert specs(swarm)["guest"]["egress"]["allow"] == [{"host": "c.a.invalid", "port": 443}]


def test_an_export_takes_the_files_network_along(swarm):
    swarm.write({"a": agent("a")}, runtime={"sandbox": True, "network_allowlist": "a.invalid"})
    swarm.ctl("agent", "export", "a")
    manifest = json.loads(unzipped((swarm.dir / "a.zip").read_bytes())["agent.yaml"])
    assert manifest["agent"]["network"] == {"allow": ["packages", "a.invalid"]}


def test_the_example_asks_only_for_its_token(swarm):
    shutil.copy(ROOT / "examples/maintainer/agentfile.yaml", swarm.dir)
    assert {grant["subject"] for grant in swarm.json("validate")["grants"]} == {"GITHUB_TOKEN"}
