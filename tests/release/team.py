"""A swarm that either version can run, and a model that calls whichever tools its message lists."""

import json

from tests.release.build import BIN
from tests.support.model_server import call, calls, say
from tests.support.swarm import Swarm, agent, model_env, read_events
from tests.support.tasks import task

REPORT = "echo logged; printf '\\377\\0' > raw.bin; cat materials/in.txt skills/sums/table.txt > report.txt"


def order(tool, /, **arguments):
    """A message that makes the model call this tool."""
    return json.dumps([tool, arguments])


def hand_to(name, message):
    return order("transfer_to_agent", agent=name, message=message)


def obey(request):
    """After an order it answers with the tool's result; to anything else, with an echo."""
    if request.turn:
        return say(request.results[0].text)
    if not request.last_user.startswith("["):
        return say(f"{request.model} heard {request.last_user}")
    tool, arguments = json.JSONDecoder().raw_decode(request.last_user)[0]  # a Task adds to its prompts
    signed = {"reasoning": "A tool will do.", "signature": "c2lnbmVk"} if request.model == "dev" else {}
    return calls(call(tool, **arguments), **signed)


class Versioned(Swarm):
    """Runs the release until `upgrade`."""

    def __init__(self, base, runtime, model):
        super().__init__(base, runtime, model_env(model))
        self.todays_bin, self.bin = self.bin, BIN
        self.env.pop("AGENTFILE_TRUST", None)  # a user of the release has not set it

    def upgrade(self):
        self.bin = self.todays_bin
        return self

    def get(self, path, **params):
        return self.http.get(path, params=params).raise_for_status().json()

    def answer(self, message, agent=None, **fields):
        run = self.invoke(message, agent, **fields)
        assert run["status"] == "completed", run["error"] or run
        return run["result"]

    def events(self, trace_id, after=None):
        headers = {"Last-Event-ID": after} if after else {}
        return list(
            read_events(self.http.get(f"/runs/{trace_id}/events", headers=headers).raise_for_status())
        )

    def write_team(self):
        skill = self.dir / "skills/sums"
        skill.mkdir(parents=True)
        (skill / "SKILL.md").write_text("---\nname: sums\ndescription: Adds\n---\nCarry the one.\n")
        (skill / "table.txt").write_text("1 + 1 = 2\n")
        lead = agent(
            "lead",
            collaborators=["dev"],
            handoffs=["dev"],
            toolsets=[{"type": "memory"}, {"type": "todo"}, {"type": "user_prompt"}],
            tools=["scheduler"],
            commands={"greet": "Greet ${args}"},
            triggers=[
                {"type": "webhook", "endpoint": "/push"},
                {"type": "schedule", "cron": "0 0 29 2 *", "message": "Leap"},
            ],
        )
        dev = agent(
            "dev",
            model="anthropic/dev",
            workspace="private",
            skills=["./skills/sums"],
            toolsets=[{"type": "shell"}, {"type": "memory"}, {"type": "todo", "shared": True}],
        )
        return self.write(
            {"lead": lead, "dev": dev},
            models={"spare": {"provider": "anthropic", "model": "spare"}},
            tasks={"report": task("dev", REPORT, outputs=["report.txt", "raw.bin"])},
            environments={"staging": {"agents": {"lead": {"model": "openai/staged"}}}},
        )
