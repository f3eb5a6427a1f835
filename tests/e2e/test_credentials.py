"""Tools use a key without holding it, and the HTTP that the proxy reads arrives as it was sent."""

import base64
import gzip
import hashlib
import secrets
import shutil
import socketserver
import ssl
from importlib.util import find_spec
from urllib.parse import quote

import pytest

from tests.bench.rig import cpu_ms
from tests.support.git import git, make_repository
from tests.support.keyed_server import BLOCK, keyed_server
from tests.support.network import Authority, Internet
from tests.support.swarm import ROOT, agent
from tests.support.tool_calls import shell, use

KEY = f"key/{secrets.token_hex(12)}"
BEARER = '-H "Authorization: Bearer $TOKEN"'
CLOSE = "Connection: close\r\n"
MCP_SERVER = """
import json, os, sys, urllib.request as web
def ask():
    key = {"Authorization": "Bearer " + os.environ["TOKEN"]}
    request = web.Request("https://api.test/private", headers=key)
    return {"content": [{"type": "text", "text": web.urlopen(request).read().decode()}]}
results = {
    "initialize": lambda: {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                           "serverInfo": {"name": "asker", "version": "1"}},
    "tools/list": lambda: {"tools": [{"name": "ask", "inputSchema": {"type": "object"}}]},
    "tools/call": ask,
}
for request in map(json.loads, sys.stdin):
    result = results.get(request["method"])
    reply = {"result": result()} if result else {"error": {"code": -32601, "message": "no such method"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""
SLOW_HANDSHAKE = """
import socket, ssl, time
raw, received, sent = socket.create_connection(("api.test", 443)), ssl.MemoryBIO(), ssl.MemoryBIO()
tls = ssl.create_default_context().wrap_bio(received, sent, server_hostname="api.test")
def finish(step, pause):
    while True:
        try:
            return step()
        except ssl.SSLWantReadError:
            raw.sendall(sent.read())
            time.sleep(pause)
            received.write(raw.recv(65536))
finish(tls.do_handshake, 1)
tls.write(b"GET / HTTP/1.1\\r\\nHost: api.test\\r\\n\\r\\n")
print(finish(tls.read, 0).decode())
"""
pytestmark = pytest.mark.xdist_group("credentials")


class Lab:
    """One agent, whose credential is for api.test and for a server on the host's loopback."""

    def __init__(self, net):
        self.net, self.swarm = net, net.swarm
        self.api, self.other = keyed_server(net, "api.test", KEY), keyed_server(net, "other.test", KEY)
        self.plain_api = keyed_server(net, "api.test", KEY, 80)
        self.plain = keyed_server(net, "other.test", KEY, 80)
        self.local = keyed_server(net, "localhost", KEY, 0)
        self.local_tls = keyed_server(net, "localhost", KEY, 0)
        self.local_tls.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.local_tls.tls.load_cert_chain(*net.authority.issue("localhost", "127.0.0.1"))
        for script in ("raw_client.py", "find_planted.py"):
            shutil.copy(ROOT / "tests/support" / script, self.swarm.dir)
        # Tools see each folder of the PATH, and the search for the key would read them all.
        self.swarm.env["PATH"] = "/usr/bin:/bin"
        for name in ("requests", "urllib3", "httpx", "httpcore", "h11", "idna", "certifi"):
            shutil.copytree(find_spec(name).submodule_search_locations[0], self.swarm.dir / name)
        self.up(KEY)

    def up(self, key):
        self.swarm.env["TOKEN"] = key
        hosts = ["api.test", "*.api.test", *(f"localhost:{one.port}" for one in (self.local, self.local_tls))]
        network = {"allow": ["other.test"], "credentials": {"TOKEN": hosts}}
        toolsets = [{"type": "shell"}, {"type": "mcp", "command": "python3", "args": ["-c", MCP_SERVER]}]
        self.swarm.up({"dev": agent("dev", toolsets=toolsets)}, network=network)

    def run(self, command, timeout=60):
        """Its output comes through a file, since redaction would hide a key in a result."""
        shell(self.swarm, self.net.model, f"({command}) >output 2>&1", timeout=timeout)
        return (self.swarm.dir / "output").read_bytes().decode("latin-1")

    def send(self, text, tls_host=""):
        (self.swarm.dir / "input").write_bytes(text.encode("latin-1"))
        return self.run(f"python3 -S raw_client.py {tls_host} <input")


def open_lab(folders, runtime):
    with Internet(folders.mktemp("credentials"), runtime) as net:
        yield Lab(net)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    yield from open_lab(tmp_path_factory, "process")


@pytest.fixture(scope="module")
def docker_lab(tmp_path_factory):
    yield from open_lab(tmp_path_factory, "docker")


@pytest.fixture(params=["lab", "docker_lab"])
def any_lab(request):
    return request.getfixturevalue(request.param)


def raw(reply, close=""):
    """The path at which the server sends these very bytes."""
    return f"/raw?reply={quote(reply)}&close={close}"


def assert_hidden(text):
    basic = base64.b64encode(f"me:{KEY}".encode()).decode()
    assert KEY[4:] not in text and basic[4:-4] not in text, text


def test_git_clones_and_pushes_with_a_key_that_the_sandbox_lacks(any_lab):
    source, remote = any_lab.net.folder / "source", any_lab.api.repositories / "app.git"
    make_repository(source, {"README": "Hello"})
    git(source, "clone", "--bare", ".", remote)
    commit = "git add -A && git -c user.name=a -c user.email=a@example.com commit -qm More && git push -q"
    output = any_lab.run(
        f"git clone -q https://api.test/git/app.git && cd app && echo a >small && {commit} && "
        f"head -c 3000000 /dev/urandom >large && {commit} && "
        "git clone -q https://api.test/git/app.git ../again && cmp large ../again/large && git rev-parse HEAD"
    )
    assert output == git(remote, "rev-parse", "main")
    assert any(request.headers["Transfer-Encoding"] for request in any_lab.api.seen)

    basic = base64.b64encode(f"x-access-token:{KEY}".encode())
    planted = f"key={KEY.encode().hex()} basic={basic.hex()} placeholder={b'swarmctl_placeholder_'.hex()}"
    authority = "authority=" + b'"key": "-----BEGIN'.hex()
    lines = any_lab.run(f"sleep 60 & python3 -S find_planted.py {planted} {authority}; kill $!").splitlines()
    assert "searched" in lines
    assert {line.split()[1] for line in lines if line.startswith("found")} == {"placeholder"}, lines


def test_programs_use_the_key(any_lab):
    url, local = "https://api.test/private", f"http://localhost:{any_lab.local.port}/private"
    python = (
        "import os, httpx, requests; token = os.environ['TOKEN'];"
        f"print(requests.get('{url}', auth=('me', token)).text);"
        f"print(httpx.get('{url}', headers={{'Authorization': 'Bearer ' + token}}).text)"
    )
    node = f"fetch('{url}', {{headers: {{authorization: 'token ' + process.env.TOKEN}}}})"
    output = any_lab.run(
        f"curl -sSw '\\n' {BEARER} {url} {local}; python3 -W ignore -c \"{python}\"; "
        f'node -e "{node}.then(reply => reply.text()).then(console.log)"; '
        f'wget -qO- --header "Authorization: Bearer $TOKEN" {url}'
    )
    assert output.split() == ["welcome"] * 6


def test_localhost_has_the_key_under_each_of_its_names(any_lab):
    plain, tls = any_lab.local, any_lab.local_tls
    hosts = [f"localhost:{tls.port}", f"127.0.0.1:{tls.port}"]
    urls = " ".join(f"https://{host}/private" for host in hosts)
    by_ipv6 = f"--resolve 'localhost:{plain.port}:[::1]' http://localhost:{plain.port}/private"
    output = any_lab.run(f"curl -sSw ' ' {BEARER} {urls}; curl -sS {BEARER} {by_ipv6}")
    assert output.split() == ["welcome"] * 3
    assert [request.headers["Host"] for request in tls.seen] == hosts


def test_the_key_goes_only_where_its_placeholder_does(any_lab):
    redirect = raw("HTTP/1.1 302 Found\r\nLocation: https://other.test/private\r\nContent-Length: 0\r\n\r\n")
    output = any_lab.run(
        "curl -sS https://api.test/private; "
        f"curl -sS {BEARER} -H 'Host: api.test' https://other.test/private; "
        f"curl -sS {BEARER} -H 'Host: api.test' http://other.test/private; "
        f"curl -sS {BEARER} --location-trusted 'https://api.test{redirect}'"
    )
    assert output == "who?" * 4
    assert any_lab.plain.seen[-1].headers["Host"] == "other.test"
    assert_hidden(str([request.headers.items() for request in any_lab.other.seen + any_lab.plain.seen]))


def test_an_echo_does_not_reveal_the_key(any_lab):
    urls = " ".join(f"https://api.test/echo?form={form}" for form in ("plain", "bytewise", "gzip"))
    output = any_lab.run(
        f'curl -sSi --compressed {BEARER} {urls}; curl -sSi --compressed -u "me:$TOKEN" {urls}'
    )
    assert_hidden(output)
    assert output.count(f"> {'*' * len(KEY)} {'*' * (len(KEY) + 2)} end") == 6, output


def test_compression_that_was_not_asked_for_passes_only_without_the_key(lab):
    assert lab.run("curl -sS https://api.test/archive").encode("latin-1") == gzip.compress(BLOCK, 1, mtime=0)
    assert lab.run(f"curl -s {BEARER} https://api.test/echo?form=gzip || echo broken") == "broken\n"
    assert "cannot be checked for secrets" in lab.run(f"curl -s {BEARER} https://api.test/echo?form=br")


def test_ranges_do_not_reveal_the_key(lab):
    output = lab.run("for range in 8-11 12-37 38-60; do curl -sS -r $range https://api.test/stored; done")
    assert output == f"89{'*' * len(KEY)}0123456789"


def test_a_stream_is_not_delayed(lab):
    reader = "read first; echo $first; curl -sS https://api.test/proceed; cat"
    output = lab.run(f"curl -sSN {BEARER} https://api.test/events | ({reader})")
    assert output.split() == ["data:", "first", "data:", "second"]


def test_the_key_is_refused_where_it_could_be_read(lab):
    before = len(lab.api.seen)
    output = lab.run(f"curl -s {BEARER} http://api.test/; curl -s -X TRACE {BEARER} https://api.test/")
    assert "TOKEN is not sent to api.test over plain HTTP" in output and "not sent with TRACE" in output
    assert not lab.plain_api.seen and len(lab.api.seen) == before


def test_the_servers_certificate_is_verified(lab):
    impostor = keyed_server(lab.net, "new.api.test", KEY, authority=Authority(lab.net.folder / "stranger"))
    output = lab.run(f"curl -sSw '%{{http_code}}' {BEARER} https://new.api.test/private")
    assert "certificate" in output and output.endswith("502") and not impostor.seen


def test_the_daemon_rests_while_a_handshake_waits_for_its_client(lab):
    (lab.swarm.dir / "slow.py").write_text(SLOW_HANDSHAKE)
    daemon = [lab.swarm.pid("dev")]
    before = cpu_ms(daemon)
    assert lab.run("python3 -S slow.py").startswith("HTTP/1.1 200")
    assert cpu_ms(daemon) - before < 150


def test_either_address_of_localhost_leads_to_a_listed_port(lab):
    """A program that knows no proxy chooses the address, and cannot see which one the server has."""
    assert lab.run(f"curl -sS --noproxy '*' http://[::1]:{lab.local.port}/") == "hello"


def test_another_protocol_to_that_host_is_passed_through(lab):
    class Greeter(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(b"got " + self.rfile.readline())

    lab.net.tcp("api.test", 22, handler=Greeter)
    assert lab.send("CONNECT api.test:22 HTTP/1.1\r\n\r\nSSH-2.0-test\n").endswith("got SSH-2.0-test\n")


@pytest.mark.parametrize("tls", [False, True], ids=["plain", "tls"])
def test_requests_and_replies_arrive_as_they_were_sent(lab, tls):
    server, origin = (lab.api, "") if tls else (lab.plain, "http://other.test")
    chunked = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
    repeated = "HTTP/1.1 103 Hints\r\nZ: 0\r\n\r\nHTTP/1.1 204 No Content\r\nA: 1\r\nB:\r\nA: 2\r\n\r\n"
    before = len(server.seen)
    reply = lab.send(
        f"PROPFIND {origin}/a/../%2f//b?c=%00& HTTP/1.1\r\n"
        "X: 1\r\nEmpty:\r\nX: \xe9\r\nProxy-Authorization: a\r\n\r\n"
        f"HEAD {origin}/ HTTP/1.1\r\n\r\n"
        f"GET {origin}{raw(repeated)} HTTP/1.1\r\n\r\n"
        f"POST {origin}/duplex HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n0\r\n\r\n"
        f"POST {origin}/upload HTTP/1.1\r\nContent-Length: 0\r\n\r\n"
        f"HEAD {origin}{raw(chunked)} HTTP/1.1\r\n{CLOSE}\r\n",
        "api.test" if tls else "",
    )
    first, *_ = seen = server.seen[before:]
    assert first.line == "PROPFIND /a/../%2f//b?c=%00& HTTP/1.1"
    sent = [item for item in first.headers.items() if item[0] not in ("Host", "Accept-Encoding")]
    assert sent == [("X", "1"), ("Empty", ""), ("X", "\xe9")]
    assert len(seen) == 6 and len({request.port for request in seen}) == 1
    whole, head, empty, echoed, digest, unsized = reply.split("HTTP/1.1 ")[1:]
    assert whole.endswith("\r\n\r\nhello") and head.endswith("Content-Length: 5\r\n\r\n")
    assert empty.startswith("204") and "A: 1\r\nB:  \r\nA: 2\r\n" in empty and "Z:" not in empty
    assert echoed.endswith("\r\n\r\n2\r\nab\r\n0\r\n\r\n") and digest.endswith(hashlib.sha256().hexdigest())
    assert unsized.partition("\r\n\r\n")[2] == ""


def test_each_request_of_a_connection_is_judged(lab):
    unlisted = keyed_server(lab.net, "unlisted.test", KEY, 80)
    reply = lab.send(
        "GET http://other.test/ HTTP/1.1\r\n\r\n"
        "POST http://unlisted.test/ HTTP/1.1\r\nContent-Length: 1\r\n\r\na"
        "GET http://other.test/ HTTP/1.1\r\nUpgrade: websocket\r\n\r\n"
        f"GET http://other.test/ HTTP/1.1\r\n{CLOSE}\r\n"
    )
    assert [part[:3] for part in reply.split("HTTP/1.1 ")[1:]] == ["200", "403", "400", "200"], reply
    assert "unlisted.test" in reply and "does not upgrade" in reply and not unlisted.seen


def test_a_request_is_never_sent_twice(lab):
    before = len(lab.plain.seen)
    dying = f"http://other.test{raw('', close=True)}"
    reply = lab.send(f"GET http://other.test/ HTTP/1.1\r\n\r\nDELETE {dying} HTTP/1.1\r\n{CLOSE}\r\n")
    assert "502" in reply and "without a reply" in reply and len(lab.plain.seen) == before + 2


def test_a_broken_reply_stays_broken(lab):
    starts = ["Content-Length: 9\r\n\r\nab", "Transfer-Encoding: chunked\r\n\r\n2\r\nab\r\n", "\r\nab"]
    urls = [raw(f"HTTP/1.1 200 OK\r\n{start}", close=True) for start in starts]
    output = lab.run("; ".join(f"curl -s 'http://other.test{url}'; echo $?" for url in urls))
    assert output.split() == ["ab18", "ab18", "ab0"]


def test_large_bodies_pass_both_ways(any_lab):
    upload = "curl -sSw ' ' https://api.test/upload"
    output = any_lab.run(
        f"curl -sS {BEARER} -o file https://api.test/download?blocks=8; "
        f"{upload} -T file; {upload} -T - <file; "
        "curl -sS 'http://other.test/download?blocks=8&chunked=1' | sha256sum"
    )
    assert output.split() == [hashlib.sha256(BLOCK * 8).hexdigest()] * 3 + ["-"]


def test_the_server_answers_an_expectation(lab):
    head = "HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 2\r\n"
    assert lab.send(f"PUT http://other.test/refuse {head}\r\n").startswith("HTTP/1.1 413")
    assert lab.send(f"PUT http://other.test/upload {head}{CLOSE}\r\nab").startswith("HTTP/1.1 100")


def test_a_refusal_in_the_middle_of_an_upload_reaches_the_client(lab):
    upload = "head -c 30000000 /dev/zero | curl -sS -H Expect: -T -"
    assert lab.run(f"{upload} http://other.test/refuse?drain=1") == "too much"


def test_a_companys_proxy_gets_plain_requests_and_keeps_its_password(lab):
    proxy = lab.net.web("proxy.test", 3128)
    proxy.pages["http://other.test/a"] = lambda request: (503, {}, request.headers["Proxy-Authorization"])
    proxy.pages["http://other.test/error"] = (403, {}, "me:configuration may not")
    proxy.pages["http://other.test/file"] = (200, {}, "a file about configuration")
    lab.swarm.env["http_proxy"] = "http://me:configuration@proxy.test:3128"
    try:
        lab.up(KEY)
        assert lab.run("curl -sS http://other.test/a") == "Basic " + "*" * 24
        assert lab.run("curl -sS http://other.test/error") == "me:************* may not"
        assert lab.run("curl -sS http://other.test/file") == "a file about configuration"
    finally:
        del lab.swarm.env["http_proxy"]
        lab.up(KEY)


def test_an_mcp_server_uses_the_key(any_lab):
    assert use(any_lab.swarm, any_lab.net.model, "ask") == "welcome"


def test_the_key_is_redacted(lab):
    (lab.swarm.dir / "leak").write_text(KEY)
    assert "[REDACTED]" in shell(lab.swarm, lab.net.model, "cat leak; rm leak")


def test_a_new_key_restarts_nothing(lab):
    ask = f"curl -sS {BEARER} https://api.test/private; echo $TOKEN"
    before, pid = lab.run(ask), lab.swarm.pid("dev")
    lab.api.key = secrets.token_hex(16)
    try:
        lab.up(lab.api.key)
        assert lab.run(ask) == before and before.startswith("welcome") and lab.swarm.pid("dev") == pid
    finally:
        lab.api.key = KEY
        lab.up(KEY)


def test_the_authority_outlasts_the_daemon(any_lab):
    any_lab.run("cp $SSL_CERT_FILE loaded.pem")
    any_lab.swarm.ctl("restart", "dev")
    any_lab.swarm.connect()
    assert any_lab.run(f"curl -sS --cacert loaded.pem {BEARER} https://api.test/private") == "welcome"
