"""A swarm on a test's own internet, whose model makes the calls that each message lists."""

import json
import shutil
from contextlib import contextmanager

from tests.support.model_server import Call, calls, say
from tests.support.network import Internet
from tests.support.peers import HERE, SYSTEM_PYTHON
from tests.support.swarm import wait_for
from tests.support.tool_use import tool_user

LISTED = {"allow": ["listed.test"], "deny": ["denied.test"]}
ASKING = {**LISTED, "otherwise": "ask"}
SHELL, FETCH = {"type": "shell"}, {"type": "fetch"}


def shell(cmd, **more):
    return ["shell", {"cmd": cmd, **more}]


def fetch(url, **more):
    return ["fetch", {"urls": [url], "format": "text", **more}]


def curl(host, options=""):
    """A command that prints the page, and nothing if it fails."""
    return f"curl -sf {options} http://{host}/"


def fetching_server(name, *args):
    return {"type": "mcp", "name": name, "command": SYSTEM_PYTHON, "args": ["fetching_mcp.py", *args]}


def member(name, network, *toolsets, **keys):
    return tool_user(name, *toolsets, network=network, workspace=".", **keys)


def reply(request):
    """A message is a list of rounds, each a list of calls. The answer lists the texts of all results."""
    text = request.last_user
    rounds = json.JSONDecoder().raw_decode(text, text.index("["))[0]
    if request.turn < len(rounds):
        return calls(*(Call(name, arguments) for name, arguments in rounds[request.turn]))
    last = max(index for index, message in enumerate(request.messages) if message.text == text)
    return say(json.dumps([one.text for message in request.messages[last:] for one in message.results]))


class Team:
    def __init__(self, net):
        self.net, self.swarm, self.model = net, net.swarm, net.model
        self.model.on(None, reply)
        shutil.copy(HERE / "fetching_mcp.py", self.swarm.dir)

    def site(self, name, **options):
        site = self.net.web(name, **options)
        site.pages["/"] = f"page of {name.partition('.')[0]}"
        return site

    def start(self, agent, *rounds, user=None, **fields):
        """Gives the trace id. A round of one call need not be a list of calls."""
        message = json.dumps([[made] if isinstance(made[0], str) else made for made in rounds])
        return (user or self.swarm).invoke(message, agent, yolo=True, detach=True, **fields)["trace_id"]

    def results(self, trace_id):
        run = self.swarm.wait(trace_id)
        assert run["status"] == "completed", run
        return json.loads(run["result"])

    def use(self, agent, *rounds, **options):
        return self.results(self.start(agent, *rounds, **options))

    def question(self, trace_id):
        (question,) = wait_for(lambda: self.swarm.run(trace_id).get("questions"), what="a question")
        return question

    def settle(self, trace_id, **body):
        """Answers the run's one question, and gives it."""
        question = self.question(trace_id)
        self.swarm.http.post(f"/questions/{question['id']}", json=body).raise_for_status()
        return question

    def trace(self, trace_id):
        return self.swarm.http.get(f"/traces/{trace_id}").raise_for_status().json()

    def verdicts(self, trace_id):
        """(span's name, host, verdict) of each attempt in the run's trace."""
        spans = self.trace(trace_id)["spans"]
        return [
            (span["name"], one.get("host"), one["verdict"]) for span in spans for one in span.get("hosts", [])
        ]

    def counts(self, host):
        rows = self.swarm.json("network")["hosts"]
        return {row["verdict"]: row["count"] for row in rows if row["host"] == host}


@contextmanager
def team_on_internet(folder, runtime="process", env=None):
    with Internet(folder, runtime, env) as net:
        yield Team(net)
