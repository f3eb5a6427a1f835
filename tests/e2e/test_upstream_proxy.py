"""Behind a company's proxy: Tinyproxy, with a password, on the host's `localhost`, and for HTTPS behind TLS
with a private CA. Only it knows most names. One swarm in each runtime serves all."""

import base64
import hashlib
import random
import socket
import ssl
import subprocess
import threading
from contextlib import suppress
from types import SimpleNamespace

import pytest

from tests.support.engine import free_port
from tests.support.model_server import ModelServer, call
from tests.support.network import Internet
from tests.support.swarm import model_env, wait_for
from tests.support.tool_use import assert_failed, text_of, tool_user, use

pytestmark = pytest.mark.xdist_group("upstream proxy")
PASSWORD, TOKEN = "company-proxy-password", "token-of-the-forge"
BASIC = base64.b64encode(f"me:{PASSWORD}".encode()).decode()
LARGE = random.Random(1).randbytes(8_000_000)


def start(net, *command):
    program = net.enter_context(subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL))
    net.callback(program.kill)


def listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


def start_proxy(net, hidden_names):
    """Gives its two URLs, and its log. The host's loopback leads to it by way of a unix socket."""
    hosts, config, log = (net.folder / name for name in ("hosts", "tinyproxy.conf", "tinyproxy.log"))
    hosts.write_text("".join(f"{net.names.pop(name)} {name}\n" for name in hidden_names))
    config.write_text(
        f'Port 3128\nListen 127.0.0.1\nBasicAuth me {PASSWORD}\nLogFile "{log}"\nLogLevel Connect\n'
    )
    way = net.folder / "way"
    with net.inside():
        own_hosts = f"mount --bind {hosts} /etc/hosts && exec tinyproxy -d -c {config}"
        start(net, "unshare", "--mount", "--propagation", "private", "sh", "-c", own_hosts)
        start(net, "socat", f"UNIX-LISTEN:{way},fork", "TCP:127.0.0.1:3128,nodelay")
        wait_for(lambda: listens(3128) and way.exists())
    certificate, key = net.authority.issue("localhost", "127.0.0.1")
    fronts = {"http": "TCP-LISTEN:{}", "https": f"OPENSSL-LISTEN:{{}},cert={certificate},key={key},verify=0"}
    urls = {}
    for scheme, front in fronts.items():
        port = free_port()
        with net.on_host():
            start(net, "socat", front.format(port) + ",bind=127.0.0.1,fork,nodelay", f"UNIX:{way}")
            wait_for(lambda port=port: listens(port))
        urls[scheme] = f"{scheme}://me:{PASSWORD}@localhost:{port}"
    return urls, log


@pytest.fixture(scope="module", params=["process", "docker"])
def site(request, tmp_path_factory):
    with Internet(tmp_path_factory.mktemp("upstream"), request.param) as net:
        site = SimpleNamespace(net=net, docs=net.web("docs.test", tls=True), plain=net.web("plain.test"))
        site.forge, site.near = net.web("forge.test", tls=True), net.web("near.test")
        site.intranet, site.shell = (
            net.web("intranet.test", private=True),
            net.tcp("ssh.test", 22, greeting=b"hi "),
        )
        site.database = net.tcp("10.77.0.200", 5432, greeting=b"hi ")
        for server in (site.docs, site.plain, site.forge, site.near, site.intranet):
            server.pages["/"] = (200, {"Content-Type": "text/plain"}, f"page of {server.url}")
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(*net.authority.issue("models.test", net.address("models.test")))
        with net.inside():
            site.model = net.enter_context(ModelServer(tls, net.address("models.test"), 443))
        site.model.url = "https://models.test"
        site.urls, site.log = start_proxy(
            net, ["docs.test", "plain.test", "forge.test", "ssh.test", "models.test"]
        )
        proxies = {
            "HTTP_PROXY": site.urls["http"],
            "HTTPS_PROXY": site.urls["https"],
            "NO_PROXY": "near.test",
        }
        site.swarm = net.make_swarm(**model_env(site.model), **proxies, FORGE_TOKEN=TOKEN)
        network = {
            "allow": ["public", "ssh.test:22", "10.77.0.200:5432"],
            "credentials": {"FORGE_TOKEN": ["forge.test"]},
        }
        site.swarm.up({"dev": tool_user("dev", {"type": "shell"}, {"type": "fetch"}, network=network)})
        yield site


def sh(site, *commands):
    return [
        result.text
        for result in use(site.swarm, site.model, "dev", *(call("shell", cmd=c) for c in commands))
    ]


def fetch(site, *urls):
    return use(site.swarm, site.model, "dev", *(call("fetch", urls=[url], format="text") for url in urls))


def test_models_tools_and_fetch_reach_names_that_only_the_proxy_knows(site):
    urls = [site.docs.url, site.plain.url]
    fetched, printed = fetch(site, *urls), sh(site, *(f"curl -sS {url}" for url in urls))
    for url, result, text in zip(urls, fetched, printed, strict=True):
        assert f"page of {url}" in text_of(result) and f"page of {url}" in text
    assert "CONNECT models.test:443" in site.log.read_text()


def test_large_bodies_pass_whole_both_ways_through_tls_to_the_proxy(site):
    site.docs.pages["/large"] = LARGE
    site.docs.pages["/sum"] = lambda request: hashlib.sha256(request.body).hexdigest()
    [text] = sh(site, "curl -sS https://docs.test/large | curl -sS --data-binary @- https://docs.test/sum")
    assert hashlib.sha256(LARGE).hexdigest() in text


def test_a_credential_is_added_on_the_way(site):
    [text] = sh(site, 'curl -sS -H "Authorization: Bearer $FORGE_TOKEN" https://forge.test')
    assert "page of" in text and site.forge.seen[-1].headers["Authorization"] == f"Bearer {TOKEN}"


def test_a_program_that_knows_no_proxy_uses_it_only_for_a_public_host(site):
    talk = "exec 3<>/dev/tcp/{}; printf there >&3; head -c 8 <&3"
    for text in sh(site, talk.format("ssh.test/22"), talk.format("10.77.0.200/5432")):
        assert "hi there" in text
    assert "ssh.test:22" in site.log.read_text() and "10.77.0.200" not in site.log.read_text()


def test_no_proxy_holds(site):
    [result], [text] = fetch(site, site.near.url), sh(site, f"curl -sS {site.near.url}")
    assert "page of" in text_of(result) and "page of" in text
    assert "near.test" not in site.log.read_text()


def test_a_name_that_changes_its_address_leads_to_the_one_that_was_judged(site):
    first = iter([site.near.address])
    site.net.names["moving.near.test"] = lambda: next(first, site.intranet.address)
    [text] = sh(site, "curl -sS http://moving.near.test")
    assert f"page of {site.near.url}" in text and not site.intranet.seen


@pytest.mark.parametrize("site", ["process"], indirect=True)
def test_a_silent_name_server_costs_one_short_wait(site):
    released = threading.Event()
    site.net.names["plain.test"] = lambda: released.wait(20) and site.plain.address
    try:
        [text] = sh(
            site, "for i in 1 2; do curl -sS -o /dev/null -w '%{http_code} %{time_total} ' plain.test; done"
        )
    finally:
        released.set()
        del site.net.names["plain.test"]
    first_status, first_s, second_status, second_s = map(float, text.split())
    assert first_status == second_status == 200 and second_s < 2 <= first_s < 5


def test_private_addresses_are_refused_before_the_proxy_is_asked(site):
    as_number = int.from_bytes(socket.inet_aton(site.intranet.address), "big")
    urls = [f"http://{host}" for host in ("intranet.test", site.intranet.address, as_number)]
    for result in fetch(site, *urls):
        assert_failed(result, "private")
    for text in sh(site, *(f"curl -sS -D - {tunnel} {url}" for url in urls for tunnel in ("", "-p"))):
        assert "403" in text and "private" in text
    assert not site.intranet.seen and "intranet.test" not in site.log.read_text()


def test_tools_never_see_the_password(site):
    """A page that quotes the header stands for the error pages of other proxies, which quote the request."""
    site.plain.pages["/quote"] = (200, {"Content-Type": "text/plain"}, f"Proxy-Authorization: Basic {BASIC}")
    quote = f"{site.plain.url}/quote"
    seen, quoted, failed = sh(site, "env", f"curl -sS {quote} | rev", "curl -sS -D - https://nowhere.test")
    [fetched] = fetch(site, quote)
    assert "the upstream proxy cannot reach the host" in failed
    assert "Proxy-Authorization" in quoted[::-1] and "Proxy-Authorization" in fetched.text
    for text in (seen, quoted[::-1], failed, fetched.text, site.swarm.logs()):
        assert PASSWORD not in text and BASIC not in text


@pytest.mark.parametrize("site", ["process"], indirect=True)
def test_a_wrong_setting_is_named_without_its_password(site):
    wrong = {
        site.urls["https"].replace(PASSWORD, "wrong-password"): "wants a valid password",
        "gopher://me:wrong-password@localhost:1": "URL is not valid",
    }
    swarm = site.net.make_swarm(**model_env(site.model))
    for url, cause in wrong.items():
        swarm.env["HTTPS_PROXY"] = url
        swarm.up({"dev": tool_user("dev")})
        failure = str(swarm.invoke()["error"])
        assert cause in failure and "wrong-password" not in failure
