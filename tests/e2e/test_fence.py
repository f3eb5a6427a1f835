"""Tools have only their loopback, and the ways through the proxy. One swarm in each runtime serves all."""

import os
import shlex
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest

from tests.support.engine import Engine, free_port
from tests.support.model_server import call, calls, say
from tests.support.network import Internet
from tests.support.swarm import wait_for
from tests.support.tool_use import tool_user, use

pytestmark = pytest.mark.xdist_group("fence")
COMPANY_PASSWORD = "company-proxy-password"
TOOLS_PATH = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}

# Says what the server answered, or why there was none.
CLIENT = """
import errno, socket, sys
host, port, *kind = sys.argv[1:]
try:
    if kind == ["udp"]:
        s = socket.socket(type=socket.SOCK_DGRAM)
        s.connect((host, int(port)))
    elif kind == ["ipv6"]:
        s = socket.socket(socket.AF_INET6)
        s.connect(("::ffff:" + socket.gethostbyname(host), int(port)))
    else:
        s = socket.create_connection((host, int(port)), timeout=10)
    s.sendall(b"ping")
    print(s.makefile().read(9))
except OSError as failure:
    print(errno.errorcode.get(failure.errno, failure))
"""


# Its one tool runs a command.
MCP_SERVER = """
import json, subprocess, sys
for request in map(json.loads, sys.stdin):
    if request["method"] == "tools/call":
        said = subprocess.getoutput(request["params"]["arguments"]["cmd"])
        outcome = {"result": {"content": [{"type": "text", "text": said}]}}
    elif request["method"] == "tools/list":
        outcome = {"result": {"tools": [{"name": "run", "inputSchema": {"type": "object"}}]}}
    elif request["method"] == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "runner", "version": "1"}}
        outcome = {"result": {"protocolVersion": "2025-06-18", **about}}
    else:
        outcome = {"error": {"code": -32601, "message": ""}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **outcome}), flush=True)
"""


def up(site, *more, second="public"):
    network = {"allow": [*site.allow, *more]}
    sidecar = {"type": "mcp", "command": "/usr/bin/python3", "args": ["-c", MCP_SERVER], "env": {"A": "b"}}
    shell = {"type": "shell"}
    agents = {
        "listed": tool_user("listed", shell, sidecar, network=network, ports=[site.port]),
        "open": tool_user("open", shell, network=second),
    }
    site.swarm.up(agents)


@pytest.fixture(scope="module", params=["process", "docker"])
def site(request, tmp_path_factory):
    company = {
        "ALL_PROXY": f"http://user:{COMPANY_PASSWORD}@proxy.test:3128",
        "NO_PROXY": ".test,10.77.0.0/24",
    }
    with Internet(tmp_path_factory.mktemp("fence"), request.param, {**TOOLS_PATH, **company}) as net:
        site = SimpleNamespace(net=net, swarm=net.swarm, port=free_port())
        site.docs, site.other = net.web("docs.test", tls=True), net.web("other.test", tls=True)
        site.docs.pages["/"], site.other.pages["/"] = "the docs", "another site"
        site.db = net.tcp("db.test", 5432, private=True, greeting=b"from ")
        site.hidden = net.tcp("hidden.test", 80, private=True, greeting=b"from ")
        site.literal = net.tcp("10.77.0.200", 6379, greeting=b"from ")
        site.local, site.unlisted_local = (net.tcp("localhost", greeting=b"from ") for _ in range(2))
        site.allow = ["docs.test", "db.test:5432", "db.test:5433", "10.77.0.200:6379"]
        site.allow.append(f"localhost:{site.local.port}")
        (net.swarm.dir / "client.py").write_text(CLIENT)
        up(site)
        yield site


def sh(site, command, agent="listed"):
    [result] = use(site.swarm, site.net.model, agent, call("shell", cmd=command))
    return result.text


def connect(site, host, port, kind="", agent="listed"):
    return sh(site, f"/usr/bin/python3 -I client.py {host} {port} {kind}", agent)


def test_a_listed_host_is_reached_through_the_proxy(site):
    assert sh(site, "curl -sS https://docs.test/") == "the docs"


def test_a_listed_host_is_reached_by_a_client_that_knows_no_proxy(site):
    assert sh(site, "curl -sS --noproxy '*' https://docs.test/") == "the docs"


def test_any_tcp_client_reaches_a_listed_port(site):
    for host, port in [("db.test", 5432), ("10.77.0.200", 6379), ("localhost", site.local.port)]:
        assert connect(site, host, port).strip() == "from ping", host
    assert connect(site, "db.test", 5432, "ipv6").strip() == "from ping"


def test_a_listed_port_that_is_closed_looks_closed(site):
    assert "ECONNREFUSED" in connect(site, "db.test", 5433)


def test_an_unlisted_host_is_not_reached_by_the_proxy(site):
    before = len(site.other.seen)
    said = sh(site, "curl -sS https://other.test/")
    assert "403" in said and len(site.other.seen) == before


def test_an_unlisted_host_is_not_reached_directly(site):
    server = site.net.tcp("plain.test", 7000)
    for host in ("plain.test", server.address):
        said = connect(site, host, 7000)
        assert "EACCES" in said and f"{host}:7000" in said
    assert not server.seen


def test_a_connection_that_the_tool_host_does_not_see_has_no_route(site):
    server = site.net.tcp("fast.test", 7000)
    fast_open = f"import socket as s; s.socket().sendto(b'x', s.MSG_FASTOPEN, ('{server.address}', 7000))"
    assert "unreachable" in sh(site, f"/usr/bin/python3 -c {shlex.quote(fast_open)}", "open")
    assert not server.seen


def test_no_datagram_leaves(site):
    seen = site.net.udp("docs.test", 4433)
    for host in ("docs.test", site.docs.address):
        assert "ENETUNREACH" in connect(site, host, 4433, "udp")
    assert not seen


def test_no_look_up_leaves(site):
    said = sh(
        site, "getent hosts secret-1.test; curl -sS http://secret-2.test/; : </dev/tcp/secret-3.test/80"
    )
    assert "198.18." in said
    assert not [name for name in site.net.lookups if "secret" in name]


def test_a_public_host_is_reached_by_default(site):
    assert sh(site, "curl -sS https://other.test/", "open") == "another site"


def test_a_name_that_leads_to_a_private_address_is_refused(site):
    assert "403" in sh(site, "curl -sS -w '%{http_code}' http://hidden.test/", "open")
    assert "EACCES" in connect(site, "hidden.test", 80, agent="open")
    assert "hidden.test" in site.net.lookups and not site.hidden.seen


def test_a_redirect_is_judged_again(site):
    site.docs.pages["/away"] = (302, {"Location": "https://other.test/moved"}, "")
    for way in ("", "--noproxy '*'"):
        assert "other.test" in sh(site, f"curl -sSL {way} https://docs.test/away")
    assert "/moved" not in [request.path for request in site.other.seen]


def test_the_hosts_loopback_is_not_reached(site):
    port = site.unlisted_local.port
    assert "ECONNREFUSED" in connect(site, "127.0.0.1", port)
    assert "403" in sh(site, f"curl -sS --noproxy '' -w '%{{http_code}}' http://127.0.0.1:{port}/", "open")
    assert not site.unlisted_local.seen


def test_another_agent_is_not_reached(site):
    if site.swarm.runtime == "process":
        url = site.swarm.url
    else:
        with Engine() as engine:
            [network] = engine.inspect(f"{site.swarm.name}-listed")["NetworkSettings"]["Networks"].values()
        url = f"http://{network['IPAddress']}:9000"
    for way, status in [("''", "403"), ("'*'", "000")]:
        said = sh(site, f"curl -s -o /dev/null --noproxy {way} -w '<%{{http_code}}>' {url}/health", "open")
        assert f"<{status}>" in said


def test_a_sidecar_has_the_same_fence(site):
    def run(command):
        return use(site.swarm, site.net.model, "listed", call("run", cmd=command))[0].text

    assert run("readlink /proc/self/ns/net") != sh(site, "readlink /proc/self/ns/net").strip()
    for way in ("", "--noproxy '*'"):
        assert run(f"curl -sS {way} https://docs.test/") == "the docs"
        assert "another site" not in run(f"curl -sS {way} https://other.test/")


def test_tools_get_our_proxy_and_never_the_companys(site):
    said = sh(site, "env")
    env = dict(line.split("=", 1) for line in said.splitlines() if "=" in line)
    [proxy] = {env[name] for name in ("http_proxy", "https_proxy", "HTTPS_PROXY")}
    assert httpx.URL(proxy).host == "127.0.0.1"
    assert env["no_proxy"] == env["NO_PROXY"] and "HTTP_PROXY" not in env
    assert "proxy.test" not in said and COMPANY_PASSWORD not in said


def serve(port):
    server = f"/usr/bin/python3 -m http.server -b 127.0.0.1 {port} >/dev/null 2>&1 &"
    return f'{server} until [ "$(curl -sm 1 localhost:{port}/client.py)" = "$(cat client.py)" ]; do :; done'


def test_the_tools_own_server_is_reached_by_each_of_its_names(site):
    server = "/usr/bin/python3 -m http.server 9111 >/dev/null 2>&1 &"
    ready = "until curl -sm 1 -o /dev/null localhost:9111; do :; done"
    each = (
        "for host in 0.0.0.0 127.0.0.2 $(uname -n); do curl -so /dev/null -w '%{http_code} ' $host:9111; done"
    )
    assert sh(site, f"{server} {ready}; {each}; kill $!").split() == ["200"] * 3


def test_the_tools_own_server_comes_before_the_hosts(site):
    assert "served" in sh(site, f"{serve(site.local.port)}; kill $!; wait; echo served")
    assert connect(site, "localhost", site.local.port).strip() == "from ping"


def test_a_published_port_leads_to_the_tools_server(site):
    url = f"http://127.0.0.1:{site.port}/client.py"
    with site.net.on_host(), pytest.raises(httpx.TransportError):
        httpx.get(url, trust_env=False)
    pid = sh(site, f"{serve(site.port)}; echo $!")
    with site.net.on_host():
        assert httpx.get(url, trust_env=False).text == CLIENT
    sh(site, f"kill {pid}")


def test_a_port_that_is_taken_is_named(site):
    swarm = site.net.make_swarm()
    with site.net.on_host(), socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        swarm.write({"web": tool_user("web", {"type": "shell"}, ports=[port])})
        said = swarm.ctl("up", "--runtime", swarm.runtime, "--port", "0", status=None)
    assert said.returncode and f"port {port} is taken" in said.stderr and "`ports`" in said.stderr


def test_a_change_of_policy_reaches_a_program_that_is_running(site):
    server = site.net.tcp("late.test", 7000, greeting=b"from ")
    os.mkfifo(site.swarm.dir / "go")
    sh(site, "(cat go; /usr/bin/python3 -I client.py late.test 7000 >late) >/dev/null 2>&1 &")
    up(site, "late.test:7000")
    (site.swarm.dir / "go").write_text("")
    wait_for(lambda: server.seen == [b"ping"], what="the connection")


def test_the_way_out_is_back_after_the_daemon_is_killed(site):
    killed = site.swarm.pid("open")
    os.kill(killed, signal.SIGKILL)
    wait_for(
        lambda: (
            site.swarm.http.get("/agents/open/health").status_code != 200 or site.swarm.pid("open") != killed
        )
    )
    wait_for(lambda: site.swarm.http.get("/agents/open/health").status_code == 200)
    assert sh(site, "curl -sS --noproxy '*' https://other.test/", "open") == "another site"


def test_the_way_out_is_back_after_the_tool_host_is_killed(site):
    namespace = sh(site, "readlink /proc/self/ns/net", "open").strip()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (
                os.readlink(process / "ns/net") == namespace
                and (process / "comm").read_text() == "tool-host\n"
            ):
                os.kill(killed := int(process.name), signal.SIGKILL)
    wait_for(lambda: not Path(f"/proc/{killed}").exists())
    assert sh(site, "curl -sS --noproxy '*' https://other.test/", "open") == "another site"


def test_a_client_that_knows_no_proxy_waits_for_an_answer(site):
    server = site.net.tcp("asked.test", 7000, greeting=b"from ")
    up(site, second={"otherwise": "ask"})
    command = "/usr/bin/python3 -I client.py asked.test 7000"
    site.net.model.script("open", [calls(call("shell", cmd=command)), say("done")])
    run = site.swarm.invoke(agent="open", yolo=True)
    assert run["status"] == "waiting" and "asked.test:7000" in str(run) and not server.seen
    site.swarm.ctl("approve", run["questions"][0]["id"])
    wait_for(lambda: server.seen == [b"ping"], what="the connection")


def test_direct_tools_have_the_runtimes_own_network(site):
    daemon = site.swarm.pid("open")
    seen = site.net.udp("direct.test", 4433)
    up(site, second="direct")
    sh(site, "echo -n sent >/dev/udp/direct.test/4433", "open")
    wait_for(lambda: seen == [b"sent"], what="the datagram")
    assert site.swarm.pid("open") == daemon
