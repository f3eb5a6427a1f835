"""A model server on loopback that speaks five wire protocols and is as strict as the providers.

    model.script("lead", [calls(call("transfer_to_agent", agent="x", message="hi")), say("done")])
    model.sequence("flaky", [error(500), say("at last")])
    model.on("echo", lambda request: say(request.last_user))
    model.requests("lead")[-1].results[0].text

A model that has no script says "ok". `model.rejected` lists the requests that were refused as invalid.
"""

from .replies import Call, Gate, Reply, Throttle, call, calls, error, raw, say
from .server import ModelServer

__all__ = ["Call", "Gate", "ModelServer", "Reply", "Throttle", "call", "calls", "error", "raw", "say"]
