"""What `invoke` and `run` do with stdin when they are also given a message."""

import subprocess

import pytest

from tests.support.model_server import say
from tests.support.swarm import agent

DIFF = "commit 1\n\n    Fix the café\n\n+one  'line'\n"


@pytest.fixture
def solo(swarm, model):
    model.on("solo", lambda _: say("ok"))
    commands = {"review": "Review ${args[0]}."}
    swarm.up({"solo": agent("solo", commands=commands)})
    return swarm


def heard(model):
    return [request.messages[-1].text for request in model.requests("solo")]


@pytest.mark.parametrize("words", [["invoke", "review this"], ["run", "agentfile.yaml", "-m", "review this"]])
def test_the_model_gets_the_message_and_what_is_piped_in(solo, model, words):
    done = solo.ctl(*words, input=DIFF)
    assert heard(model) == [f"review this\n\n{DIFF.rstrip()}"]
    assert "--no-stdin" in done.stderr


def test_piped_text_is_not_split_into_the_words_of_a_command(solo, model):
    solo.ctl("invoke", "/review main", input=DIFF)
    assert heard(model) == [f"Review main.\n\n{DIFF.rstrip()}"]


def test_a_silent_pipe_is_given_up_on_unless_stdin_is_asked_for(solo, model):
    with (
        solo.spawn("invoke", "--stdin", "patient", stdin=subprocess.PIPE) as patient,
        solo.spawn("invoke", "hasty", stdin=subprocess.PIPE) as hasty,
    ):
        assert hasty.wait(30) == 0 and "stdin gave nothing in 3 s" in hasty.stderr.read()
        patient.communicate("late", timeout=30)
    assert heard(model) == ["hasty", "patient\n\nlate"]


def test_no_stdin_leaves_a_loop_its_lines(solo, model):
    loop = 'printf "a\\nb\\n" | while read -r line; do "$0" invoke --no-stdin "$line"; done'
    subprocess.run(["sh", "-ec", loop, solo.bin / "swarmctl"], cwd=solo.dir, env=solo.env, check=True)
    assert heard(model) == ["a", "b"]


def test_endless_input_is_refused_at_the_limit(solo, model):
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as endless:
        invoke = solo.spawn("invoke", "read this", stdin=endless.stdout)
        _, complaint = invoke.communicate(timeout=30)
    assert invoke.returncode and "limit of 32" in complaint and "max_request_bytes" in complaint
    assert not heard(model)


def test_input_that_is_not_text_is_refused(solo, model):
    assert "stdin is not UTF-8 text" in solo.ctl("invoke", "read this", input="a\0b", status=2).stderr
    assert not heard(model)
