"""Has a scripted model call tools, and serves the web pages that they ask for."""

import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from tests.support.model_server import calls, say
from tests.support.swarm import agent


def tool_user(name, *toolsets, **keys):
    """An agent on Anthropic's protocol, whose results say whether they failed."""
    return agent(name, model=f"anthropic/{name}", toolsets=list(toolsets), context_window=2_000_000, **keys)


def ninetrix_agent(name, *tools, **keys):
    runtime = {"provider": "anthropic", "model": name}
    return {"metadata": {"role": name}, "runtime": runtime, "tools": list(tools), **keys}


def use(swarm, model, name, *made, yolo=True, **fields):
    """The results that the model gets for one reply with these calls."""
    model.script(name, [calls(*made), say("done")])
    run = swarm.invoke(agent=name, yolo=yolo, **fields)
    assert run["status"] == "completed", run
    return model.requests(name)[-1].results


def text_of(result):
    assert not result.failed, result.text
    return result.text


def assert_failed(result, part):
    assert result.failed and part in result.text, result


def make_certificate(folder, name, subject):
    """Self-signed, for a `subject` such as DNS:localhost. Gives the paths of it and of its key."""
    certificate, key = folder / f"{name}.pem", folder / f"{name}.key"
    names = ["-subj", f"/CN={name}", "-addext", f"subjectAltName={subject}"]
    kind = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    command = ["openssl", "req", "-x509", *kind, "-keyout", key, "-out", certificate, *names]
    subprocess.run(command, check=True, capture_output=True)
    return certificate, key


class PageHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(OSError):  # the client stops reading at its limits
            super().handle()

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        request = SimpleNamespace(method=self.command, path=self.path, headers=self.headers, body=body)
        self.server.seen.append(request)
        page = self.server.pages.get(self.path.partition("?")[0], (404, {}, "no such page"))
        page = page(request) if callable(page) else page
        status, headers, text = page if isinstance(page, tuple) else (200, {}, page)
        data = text.encode() if isinstance(text, str) else text
        self.send_response(status)
        for name, value in {"Content-Type": "text/html", "Content-Length": len(data), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    do_HEAD = do_POST = do_DELETE = do_CONNECT = do_GET


@contextmanager
def web_site(host="127.0.0.1", certificate=None, port=0):
    """`pages` maps a path to text, (status, headers, text), or a function from the request to either.
    `certificate` is the paths of one and of its key, for HTTPS."""
    with ThreadingHTTPServer((host, port), PageHandler) as site:
        site.pages, site.seen = {}, []
        site.url = f"{'https' if certificate else 'http'}://{host}:{site.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            site.socket = context.wrap_socket(site.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=site.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield site
        finally:
            site.shutdown()
