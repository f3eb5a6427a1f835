"""`agentd relay`, between a unix socket and a server of the test's own."""

import hashlib
import random
import socket
import socketserver
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from tests.support.engine import free_port
from tests.support.swarm import SANITIZED_BIN, wait_for


def count_descriptors(pid):
    """But for the loop's timer, which is made on first use. None if one was closed meanwhile."""
    with suppress(FileNotFoundError):
        return sum("timerfd" not in str(fd.readlink()) for fd in Path(f"/proc/{pid}/fd").iterdir())


@contextmanager
def relay(path, port, verdict):
    command = [SANITIZED_BIN / "agentd", "relay", path, str(port)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr.readline() == f"{verdict} port {port}\n"
            idle = count_descriptors(process.pid)
            yield
            wait_for(lambda: count_descriptors(process.pid) == idle, what="every connection to be closed")
        finally:
            process.terminate()
        assert (process.wait(), process.stderr.read()) == (0, "")


class EchoThenDigest(socketserver.BaseRequestHandler):
    def handle(self):
        digest = hashlib.sha256()
        try:
            while data := self.request.recv(3000):
                digest.update(data)
                self.request.sendall(data)
            self.request.sendall(digest.digest())
        except OSError:
            pass


def test_bytes_pass_whole_both_ways_and_after_a_half_close(tmp_path_factory):
    path = str(tmp_path_factory.mktemp("r") / "socket")

    def exchange(seed):
        chance = random.Random(seed)
        data = chance.randbytes(chance.choice([0, 1, 70_000, 6_000_000]))
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(path)
            if seed % 5 == 0:  # leaves with its reply unread
                client.sendall(data[:70_000])
                return True
            sender = threading.Thread(target=lambda: (client.sendall(data), client.shutdown(socket.SHUT_WR)))
            sender.start()
            received = b"".join(iter(lambda: client.recv(5000), b""))
            sender.join()
        return received == data + hashlib.sha256(data).digest()

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), EchoThenDigest) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        with relay(path, server.server_address[1], "reached"), ThreadPoolExecutor(4) as pool:
            assert all(pool.map(exchange, range(24)))
        server.shutdown()


def test_a_missing_server_is_explained_to_the_client(tmp_path_factory):
    path, port = str(tmp_path_factory.mktemp("r") / "socket"), free_port()
    with relay(path, port, "unreached"), httpx.Client(transport=httpx.HTTPTransport(uds=path)) as client:
        response = client.post("http://localhost/", content=b"x" * 2_000_000)
    assert response.status_code == 502
    assert f"localhost:{port} on the host: Connection refused" in response.json()["error"]["message"]
