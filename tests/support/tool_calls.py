"""Has a scripted model make one tool call, and returns what the model was then told."""

from tests.support.model_server import call, calls, say


def use(swarm, model, tool, /, *, by="dev", **arguments):
    model.script(by, [calls(call(tool, **arguments)), say("done")])
    run = swarm.invoke(agent=by, yolo=True)
    assert run["status"] == "completed", run
    return model.requests(by)[-1].results[0].text


def shell(swarm, model, cmd, **arguments):
    return use(swarm, model, "shell", cmd=cmd, **arguments)
