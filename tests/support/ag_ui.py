"""An AG-UI client: the official SDK reads each event, and the protocol's rules of order are asserted."""

import json
import uuid

from ag_ui.core import Event, RunAgentInput
from pydantic import TypeAdapter

EVENT = TypeAdapter(Event)
OPENERS = {
    "TEXT_MESSAGE": "messageId",
    "REASONING_MESSAGE": "messageId",
    "REASONING": "messageId",
    "TOOL_CALL": "toolCallId",
    "STEP": "stepName",
    "SUBAGENT": "subagentRunId",
}


class Chat:
    def __init__(self, swarm, path="/ag-ui", version="1.0", headers=None):
        self.swarm, self.path, self.version, self.headers = swarm, path, version, headers
        self.thread, self.messages = uuid.uuid4().hex, []

    def say(self, text, **options):
        self.messages.append({"id": uuid.uuid4().hex, "role": "user", "content": text})
        return self.run(**options)

    def resume(self, *interrupts, status="resolved", **answer):
        return self.run(resume=[{"interruptId": one["id"], "status": status, **answer} for one in interrupts])

    def run(self, on_event=lambda event: None, **fields):
        """Returns the last event; `events` has them all."""
        given = RunAgentInput(
            thread_id=self.thread,
            run_id=uuid.uuid4().hex,
            messages=self.messages,
            protocol_version=self.version,
            **fields,
        )
        body = given.model_dump(by_alias=True, exclude_none=True)
        self.events, self.open = [], {}
        with self.swarm.http.stream("POST", self.path, json=body, headers=self.headers) as response:
            assert response.status_code == 200, response.read()
            for line in response.iter_lines():
                if line.startswith("data: "):
                    self._take(json.loads(line[6:]), body)
                    on_event(self.events[-1])
        assert self.events[-1]["type"] in ("RUN_FINISHED", "RUN_ERROR")
        return self.events[-1]

    def texts(self):
        """[(agent, text)] of what the user would see."""
        return [(m["name"], m["content"]) for m in self.messages if m["role"] == "assistant" and "name" in m]

    def of_type(self, kind):
        return [event for event in self.events if event["type"] == kind]

    def _take(self, event, body):
        parsed, kind = EVENT.validate_python(event), event["type"]
        assert not parsed.model_extra and None not in event.values(), event
        assert (kind == "RUN_STARTED") == (not self.events), event
        assert not self.of_type("RUN_FINISHED") and not self.of_type("RUN_ERROR"), event
        if kind in ("RUN_STARTED", "RUN_FINISHED"):
            assert (event["threadId"], event["runId"]) == (body["threadId"], body["runId"])
            assert not self.open
        if not self.version:
            assert "subagentRunId" not in json.dumps(event)
            assert event.get("outcome") != {"type": "cancelled"}
        self._check_order(event)
        self._apply(event)
        self.events.append(event)

    def _check_order(self, event):
        family, _, part = event["type"].rpartition("_")
        owner = event.get("parentSubagentRunId" if family == "SUBAGENT" else "subagentRunId")
        assert not owner or ("SUBAGENT", owner) in self.open, event
        if family not in OPENERS or part == "RESULT":
            return
        key = (family, event[OPENERS[family]])
        if part in ("START", "STARTED"):
            assert key not in self.open, event
            self.open[key] = owner
            return
        assert key in self.open and (family == "SUBAGENT" or self.open[key] == owner), event
        if part in ("END", "FINISHED", "ERROR"):
            del self.open[key]
            assert key[1] not in self.open.values(), event

    def _apply(self, event):
        kind, tag = event["type"], {key: event[key] for key in ("subagentRunId", "name") if key in event}
        if kind.endswith("MESSAGE_START"):
            assert all(message["id"] != event["messageId"] for message in self.messages), event
            self.messages.append({"id": event["messageId"], "role": event["role"], "content": "", **tag})
        elif kind.endswith("MESSAGE_CONTENT"):
            next(m for m in self.messages if m["id"] == event["messageId"])["content"] += event["delta"]
        elif kind == "TOOL_CALL_START":
            assert all(message["id"] != event["toolCallId"] for message in self.messages), event
            function = {"name": event["toolCallName"], "arguments": ""}
            made = {"id": event["toolCallId"], "type": "function", "function": function}
            self.messages.append({"id": made["id"], "role": "assistant", "toolCalls": [made], **tag})
        elif kind == "TOOL_CALL_ARGS":
            self.messages[-1]["toolCalls"][0]["function"]["arguments"] += event["delta"]
        elif kind == "TOOL_CALL_RESULT":
            assert any(message["id"] == event["toolCallId"] for message in self.messages), event
            result = {"toolCallId": event["toolCallId"], "content": event["content"]}
            self.messages.append({"id": event["messageId"], "role": "tool", **result, **tag})
        elif kind == "MESSAGES_SNAPSHOT":
            assert all(message in self.messages for message in event["messages"]), event
            self.messages = event["messages"]
