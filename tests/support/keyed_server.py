"""A server that wants a key: a real git backend, and pages that give the key away as they can."""

import base64
import gzip
import hashlib
import json
import random
import re
import ssl
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace
from urllib.parse import parse_qsl, quote

BLOCK = random.Random(1).randbytes(1 << 20)


class Handler(BaseHTTPRequestHandler):
    """A path's first part names the method that serves it, and its query has the arguments."""

    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def setup(self):
        if self.server.tls:
            self.request = self.server.tls.wrap_socket(self.request, True, do_handshake_on_connect=False)
        super().setup()

    def handle(self):
        with suppress(OSError), self.request:
            super().handle()

    def log_message(self, *_):
        pass

    def handle_expect_100(self):
        return self.path == "/refuse" or super().handle_expect_100()

    def __getattr__(self, name):
        if not name.startswith("do_"):
            raise AttributeError(name)
        return self.serve

    def serve(self):
        request = SimpleNamespace(line=self.requestline, headers=self.headers, port=self.client_address[1])
        self.server.seen.append(request)
        self.route, _, self.query = self.path.partition("?")
        page = getattr(type(self), "page_" + self.route.split("/")[1], None)
        page(self, **dict(parse_qsl(self.query))) if page else self.reply(b"hello")

    def pieces(self):
        """Of the request's body."""
        if self.headers["Transfer-Encoding"] == "chunked":
            while size := int(self.rfile.readline() or "0", 16):
                yield self.rfile.read(size)
                self.rfile.readline()
            self.rfile.readline()
        left = int(self.headers.get("Content-Length", 0))
        while left and (piece := self.rfile.read(min(left, len(BLOCK)))):
            left -= len(piece)
            yield piece

    def begin(self, status=200, headers=(), length=None, reason=None):
        self.send_response(status, reason)
        framing = ("Transfer-Encoding", "chunked") if length is None else ("Content-Length", length)
        for name, value in [*headers, framing]:
            self.send_header(name, value)
        self.end_headers()

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def reply(self, body, status=200, headers=(), reason=None):
        self.begin(status, headers, len(body), reason)
        if self.command != "HEAD":
            self.wfile.write(body)

    def key(self):
        scheme, _, value = self.headers.get("Authorization", "").partition(" ")
        return base64.b64decode(value).decode().partition(":")[2] if scheme == "Basic" else value

    def page_private(self):
        self.reply(*((b"welcome",) if self.key() == self.server.key else (b"who?", 401)))

    def page_api(self):
        """As GitHub's does."""
        body = json.dumps({"login": "owner" if self.key() == self.server.key else None}).encode()
        self.reply(body, headers=[("Content-Type", "application/json")])

    def page_echo(self, form="plain"):
        sent = self.headers["Authorization"]
        text = f"<{sent}> {self.key()} {quote(self.key(), safe='')} end".encode()
        headers = [("X-Echo", sent), ("Set-Cookie", f"key={self.key()}")]
        if form == "bytewise":
            self.begin(200, headers)
            for byte in text:
                self.chunk(bytes([byte]))
            self.wfile.write(f"0\r\nX-Trailer: {sent}\r\n\r\n".encode())
        elif form in ("gzip", "br"):
            self.reply(gzip.compress(text), 200, [*headers, ("Content-Encoding", form)])
        else:
            self.reply(text, 200, headers, reason=sent)

    def page_stored(self):
        """A file that holds the key."""
        file = f"0123456789{self.server.key}0123456789".encode()
        first, last = map(int, re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"]).groups())
        last = min(last, len(file) - 1)
        self.reply(file[first : last + 1], 206, [("Content-Range", f"bytes {first}-{last}/{len(file)}")])

    def page_archive(self):
        self.reply(gzip.compress(BLOCK, 1, mtime=0), headers=[("Content-Encoding", "gzip")])

    def page_download(self, blocks, chunked=False):
        self.begin(length=None if chunked else int(blocks) * len(BLOCK))
        for _ in range(int(blocks)):
            (self.chunk if chunked else self.wfile.write)(BLOCK)
        if chunked:
            self.chunk(b"")

    def page_upload(self, wait=0):
        threading.Event().wait(float(wait))
        digest = hashlib.sha256()
        for piece in self.pieces():
            digest.update(piece)
        self.reply(digest.hexdigest().encode())

    def page_duplex(self):
        self.begin()
        for piece in self.pieces():
            self.chunk(piece)
        self.chunk(b"")

    def page_refuse(self, drain=False):
        self.reply(b"too much", 413, [("Connection", "close")])
        while drain and self.rfile.read1():
            pass

    def page_events(self):
        """Goes on only once the client has asked for /proceed."""
        self.server.proceed = threading.Event()
        self.begin()
        self.chunk(b"data: first\n\n")
        self.chunk(b"data: second\n\n" if self.server.proceed.wait(10) else b"data: late\n\n")
        self.chunk(b"")

    def page_proceed(self):
        self.server.proceed.set()
        self.reply(b"")

    def page_raw(self, reply="", close=False):
        list(self.pieces())
        self.wfile.write(reply.encode())
        self.close_connection = bool(close)

    def page_git(self, **_):
        body = b"".join(self.pieces())
        if self.key() != self.server.key:
            return self.reply(b"", 401, [("WWW-Authenticate", 'Basic realm="git"')])
        env = {
            "GIT_PROJECT_ROOT": str(self.server.repositories),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "owner",
            "PATH_INFO": self.route.removeprefix("/git"),
            "QUERY_STRING": self.query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "HTTP_GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
        }
        output = subprocess.run(["git", "http-backend"], input=body, env=env, capture_output=True).stdout
        head, _, data = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return self.reply(data, int(headers.pop("Status", "200")[:3]), headers.items())


def keyed_server(net, name, key, port=443, authority=None):
    """In an `Internet`. It speaks TLS if the port ends in 443. `seen` has its requests."""
    server = net.tcp(name, port, handler=Handler)
    server.key, server.tls, server.repositories = key, None, net.folder / "repositories"
    if port % 1000 == 443:
        server.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        server.tls.load_cert_chain(*(authority or net.authority).issue(name, server.address))
    return server
