"""Runs the A2A project's test kit at its MUST level: python -m tests.a2a_kit FOLDER

FOLDER is a checkout of a2aproject/a2a-tck, branch 1.0-dev. It passes if the checks that fail are exactly
those that docs/a2a.md lists.
"""

import json
import re
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from xml.etree import ElementTree

from tests.support.model_server import ModelServer, call, calls, say
from tests.support.swarm import ROOT, Swarm, agent, model_env

NOT_PASSED_ON = {"authorization", "content-length", "transfer-encoding", "connection", "date", "server"}


def scenario(request):
    """The latest message, or answer, starts with the id by which the kit names what it expects."""
    name = request.results[-1].text if request.turn else request.last_user
    if name.startswith("tck-input-required"):
        return calls(call("user_prompt", message=f"Question {request.turn + 1}?"))
    if name.startswith("test-resubscribe"):
        time.sleep(4)
    if name.startswith("tck-stream-artifact-chunked"):
        return say("chunk-1 ", 0.1, "chunk-2")
    return "Generated text content" if name.startswith("tck-artifact-text") else "Hello from TCK"


def name_scenario(body):
    """The kit also uses one messageId for many messages, which a server may take for repeats."""
    try:
        request = json.loads(body)
        message = request["params"]["message"]
        name = message["messageId"]
        message["messageId"] = f"{name}-{uuid.uuid4().hex}"
        message["parts"][0]["text"] = f"{name} {message['parts'][0]['text']}"
    except (ValueError, LookupError, TypeError):
        return body
    return json.dumps(request).encode()


class Proxy(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        body = name_scenario(self.rfile.read(int(self.headers.get("content-length", 0))))
        headers = {name: value for name, value in self.headers.items() if name.lower() not in NOT_PASSED_ON}
        with self.server.swarm.http.stream(self.command, self.path, content=body, headers=headers) as reply:
            self.send_response(reply.status_code)
            for name, value in reply.headers.items():
                if name not in NOT_PASSED_ON:
                    self.send_header(name, value)
            self.end_headers()
            for piece in reply.iter_raw():
                self.wfile.write(piece)

    do_GET = do_POST


def kit_python(kit):
    venv = ROOT / "build/a2a-kit"
    if not (venv / "bin/run-tck").exists():
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        subprocess.run([venv / "bin/pip", "install", "-q", "-e", kit], check=True)
    return venv / "bin/python"


def run_kit(kit, scratch):
    python = kit_python(kit)
    with ModelServer() as model, ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        model.on("subject", scenario)
        proxy.swarm = Swarm(scratch, env=model_env(model))
        proxy.handle_error = lambda *_: None  # the kit hangs up on purpose
        try:
            proxy.swarm.up({"subject": agent("subject", toolsets=[{"type": "user_prompt"}])})
            threading.Thread(target=proxy.serve_forever, daemon=True).start()
            host = f"http://127.0.0.1:{proxy.server_port}"
            options = ["--sut-host", host, "--transport", "jsonrpc", "--level", "must"]
            subprocess.run([python, "run_tck.py", *options], cwd=kit, stdout=subprocess.DEVNULL)
        finally:
            proxy.shutdown()
            proxy.swarm.close()


def main(kit):
    report = kit / "reports/junitreport.xml"
    report.unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        run_kit(kit, Path(scratch))
    passed, failed, skipped = 0, set(), {}
    for case in ElementTree.parse(report).iter("testcase"):
        outcome = next((one for one in case if one.tag in ("failure", "error", "skipped")), None)
        if outcome is None:
            passed += 1
        elif outcome.tag == "skipped":
            skipped[outcome.get("message")] = skipped.get(outcome.get("message"), 0) + 1
        else:
            failed.add(re.sub(r"[-\[]jsonrpc\]$", "", case.get("name")).rpartition("[")[2])
            print(f"failed: {case.get('name')}: {outcome.get('message')[:300]}")
    for reason, count in skipped.items():
        print(f"left out by the kit, {count}: {reason}")
    section = (ROOT / "docs/a2a.md").read_text().partition("## Conformance")[2]
    listed = {
        name for row in re.findall(r"^\| (.*?) \|", section, re.M) for name in re.findall("`(.*?)`", row)
    }
    print(f"{passed} passed, {len(failed)} failed; differences from docs/a2a.md: {sorted(failed ^ listed)}")
    return 0 if passed and failed == listed else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve()) if len(sys.argv) == 2 else __doc__)
