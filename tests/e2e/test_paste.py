"""Pasting into the chat, in a real terminal."""

import shlex
import subprocess

import pytest

from tests.support.model_server import Gate, call, calls, say
from tests.support.swarm import agent, wait_for

LINES = "first line\n\tsecond line\nthird line"


class Tmux:
    def __init__(self, swarm, folder):
        self.swarm, self.command = swarm, ["tmux", "-f", "/dev/null", "-S", str(folder / "tmux")]

    def call(self, *words, **options):
        return subprocess.check_output([*self.command, *words], text=True, env=self.swarm.env, **options)

    def chat(self, *variables):
        line = shlex.join(["env", *variables, *self.swarm.command("run", "agentfile.yaml")])
        self.call("new-session", "-d", "-x", "120", "-y", "50", "-c", str(self.swarm.dir), line)
        self.expect("\n>")

    def expect(self, text, times=1):
        wait_for(lambda: self.call("capture-pane", "-p").count(text) >= times, 30, repr(text))

    def paste(self, text):
        """Marks it as a paste only if the program has asked for that."""
        self.call("load-buffer", "-", input=text)
        self.call("paste-buffer", "-p")

    def enter(self, text=""):
        self.call("send-keys", text, "Enter")


@pytest.fixture
def tmux(swarm, tmp_path):
    terminal = Tmux(swarm, tmp_path)
    yield terminal
    terminal.call("kill-server")


def heard(model):
    return [request.messages[-1].text for request in model.requests("solo")]


@pytest.mark.parametrize("variable", ["TERM=xterm", "NO_COLOR=1", "TERM=dumb"])
def test_pasted_lines_are_one_message(swarm, model, tmux, variable):
    model.on("solo", lambda _: say("noted"))
    swarm.up({"solo": agent("solo")})
    tmux.chat(variable)
    tmux.paste(LINES)
    tmux.expect("third line")
    tmux.enter()
    tmux.expect("noted")
    assert heard(model) == [LINES]


def test_lines_pasted_during_a_reply_are_one_message(swarm, model, tmux):
    gate = Gate()
    model.sequence("solo", [say("wait for it", gate), say("noted")])
    swarm.up({"solo": agent("solo")})
    tmux.chat()
    tmux.enter("hello")
    wait_for(lambda: heard(model))
    tmux.paste(f"{LINES}\n")
    tmux.expect("third line")
    gate.open()
    tmux.expect("noted")
    assert heard(model) == ["hello", LINES]


@pytest.mark.parametrize("variable", ["NO_COLOR=1", "TERM=dumb"])
def test_pasted_lines_are_one_answer_to_a_question(swarm, model, tmux, variable):
    model.script("solo", [calls(call("user_prompt", message="Which lines?")), say("noted")])
    swarm.up({"solo": agent("solo", toolsets=[{"type": "user_prompt"}])})
    tmux.chat(variable)
    tmux.enter("ask me")
    tmux.expect("Answer:")
    tmux.paste("one\ntwo\nthree")
    tmux.expect("three")
    tmux.enter()
    tmux.expect("noted")
    assert "one\ntwo\nthree" in model.requests("solo")[1].results[0].text.replace("\\n", "\n")
