"""What the egress proxy costs a tool: a download's speed, the time to connect, and the daemon's memory."""

import multiprocessing
import random
import socket
import ssl
import statistics
import threading
import time
from contextlib import suppress

from tests.bench import Figure
from tests.bench.rig import cpu_ms, memory_mb
from tests.bench.shell import timed_ms
from tests.support.model_server import call
from tests.support.network import Internet
from tests.support.swarm import RELEASE_BIN
from tests.support.tool_use import text_of, tool_user, use

BLOCK, DOWNLOAD_BYTES, PARALLEL = random.Random(1).randbytes(1 << 20), 1 << 30, 64
DOWNLOADS = {
    "through a tunnel": "--proxytunnel http://files.test/{}",
    "as plain HTTP": "http://files.test/{}",
    "from a host that gets a credential": '-H "Authorization: Bearer $FORGE_TOKEN" https://forge.test/{}',
}
# Prints the median time from nothing to a server's first byte, by the proxy's variable if asked to.
CONNECT = """
import os, socket, statistics, sys, time, urllib.parse
proxy = urllib.parse.urlsplit(os.environ["https_proxy"]) if sys.argv[1:] else None
address = (proxy.hostname, proxy.port) if proxy else (socket.gethostbyname("echo.test"), 7)
def once():
    start = time.perf_counter()
    with socket.socket() as s:
        s.connect(address)
        if proxy:
            s.sendall(b"CONNECT echo.test:7 HTTP/1.1\\r\\n" + authorization + b"\\r\\n\\r\\n")
        while not (data := s.recv(4096)).endswith(b"!"):
            assert data
        return (time.perf_counter() - start) * 1000
if proxy:
    import base64
    authorization = b"Proxy-Authorization: Basic " + base64.b64encode(f"{proxy.username}:x".encode())
print(statistics.median(once() for _ in range(1000)))
"""


def send_file(client, tls):
    """The path is its size."""
    with suppress(OSError), tls.wrap_socket(client, server_side=True) if tls else client as stream:
        size = int(stream.recv(65536).split()[1][1:].partition(b"?")[0])
        stream.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\nConnection: close\r\n\r\n" % size)
        for _ in range(size // len(BLOCK)):
            stream.sendall(BLOCK)


def serve_files(listener, tls=None):
    while True:
        threading.Thread(target=send_file, args=(listener.accept()[0], tls), daemon=True).start()


def greet(listener):
    while True:
        with listener.accept()[0] as client:
            client.sendall(b"!")


def start_server(net, name, port, serve, *args):
    """In a process of its own, so that it does not delay the timing of /health."""
    with net.inside(), socket.create_server((net.address(name), port), backlog=256) as listener:
        server = multiprocessing.get_context("fork").Process(target=serve, args=(listener, *args))
        server.start()
    net.callback(server.join)
    net.callback(server.kill)


def sh(net, name, command):
    [result] = use(net.swarm, net.model, name, call("shell", cmd=command, timeout=120))
    return text_of(result)


def health_ms_during(swarm, action):
    """The 99th percentile."""
    thread, times = threading.Thread(target=action), []
    thread.start()
    while thread.is_alive():
        times.append(timed_ms(lambda: swarm.http.get("/health").raise_for_status()))
        time.sleep(0.002)
    return statistics.quantiles(times, n=100, method="inclusive")[-1]


def download(net, way, count, size):
    """Gives the seconds that it took, and how /health answered meanwhile."""
    urls = way.format(size) + f"?[1-{count}]" * (count > 1)
    options = f"--parallel --parallel-immediate --parallel-max {count} --no-progress-meter -o /dev/null"
    command, lines = f"curl {options} -w '%{{size_download}} %{{time_total}}\\n' {urls}", []
    health_ms = health_ms_during(net.swarm, lambda: lines.extend(sh(net, "dev", command).splitlines()))
    assert [int(line.split()[0]) for line in lines] == [size] * count, lines
    return max(float(line.split()[1]) for line in lines), health_ms


def measure_downloads(net, runtime):
    daemon, health_times = net.swarm.pid("dev"), []
    for way in DOWNLOADS.values():
        download(net, way, 1, 16 * len(BLOCK))
    before_mb = memory_mb(daemon, "VmHWM")
    for name, way in DOWNLOADS.items():
        before_ms = cpu_ms([daemon])
        seconds, health_ms = download(net, way, 1, DOWNLOAD_BYTES)
        gigabits, used_ms = DOWNLOAD_BYTES * 8 / 1e9, cpu_ms([daemon]) - before_ms
        health_times.append(health_ms)
        yield Figure(f"a tool's download {name} ({runtime})", gigabits / seconds, "Gbit/s", at_least=1)
        if runtime == "process":
            yield Figure(f"the daemon's CPU time for a gigabit {name}", used_ms / gigabits, "ms")
    growth_mb = memory_mb(daemon, "VmHWM") - before_mb
    yield Figure(f"growth of the daemon's peak memory in those 3 GiB ({runtime})", growth_mb, "MB", at_most=2)
    yield Figure(f"/health during a download, worst p99 ({runtime})", max(health_times), "ms", at_most=10)
    if runtime == "process":
        for name, way in DOWNLOADS.items():
            _, health_ms = download(net, way, PARALLEL, DOWNLOAD_BYTES // PARALLEL)
            yield Figure(f"/health during {PARALLEL} downloads {name}, p99", health_ms, "ms", at_most=10)


def measure_connections(net, runtime):
    (net.swarm.dir / "connect.py").write_text(CONNECT)
    direct_ms = float(sh(net, "direct", "python3 connect.py"))
    for name, argument in {
        "by the proxy's variable": "proxy",
        "of a program that knows no proxy": "",
    }.items():
        added_ms = float(sh(net, "dev", f"python3 connect.py {argument}")) - direct_ms
        yield Figure(f"time added to a connection {name} ({runtime})", added_ms, "ms", at_most=1)


def measure(scratch):
    for runtime in ["process", "docker"]:
        env = {"FORGE_TOKEN": "token-of-the-forge"}
        with Internet(scratch / runtime, runtime, env) as net:
            net.swarm.bin = RELEASE_BIN
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(*net.authority.issue("forge.test", net.address("forge.test")))
            start_server(net, "forge.test", 443, serve_files, tls)
            start_server(net, "files.test", 80, serve_files)
            start_server(net, "echo.test", 7, greet)
            listed = {"allow": ["files.test", "echo.test:7"], "credentials": {"FORGE_TOKEN": ["forge.test"]}}
            networks = {"dev": listed, "direct": "direct"}
            net.swarm.up(
                {name: tool_user(name, {"type": "shell"}, network=n) for name, n in networks.items()}
            )
            yield from measure_downloads(net, runtime)
            yield from measure_connections(net, runtime)
