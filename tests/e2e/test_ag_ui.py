"""The AG-UI adapter."""

import json

from tests.support.adapters import latest_run, start_team, think, token_of_user, uses
from tests.support.ag_ui import Chat
from tests.support.model_server import Gate, call, calls, error, say
from tests.support.teams import fan_out, kill, transfer


def test_a_conversation_with_sub_agents_retries_and_failures(swarm, model):
    start_team(swarm, model)
    chat = Chat(swarm)
    chat.messages = [
        {"id": "1", "role": "user", "content": "I am Ann"},
        {"id": "2", "role": "assistant", "content": "Hello Ann"},
    ]
    end = chat.say("hi", context=[{"description": "Page", "value": "Billing"}])
    assert end["result"] == "lead heard hi\n\nContext:\nPage: Billing"
    assert [(row["inputTokens"], row["totalTokens"]) for row in end["usage"]] == [(10, 15)]
    assert swarm.run(chat.events[0]["metadata"]["trace_id"])["thread_id"] == chat.thread
    chat.say("again")
    sent = json.dumps(model.requests("lead")[-1].body)
    assert sent.count("Hello Ann") == sent.count("lead heard hi") == 1

    uses(model, "lead", transfer("writer", reasoning="who writes?"))
    uses(model, "writer", transfer("editor", "check"))
    chat = Chat(swarm)
    assert chat.say("go")["result"] == "lead: writer: editor heard check"
    writer, editor = chat.of_type("SUBAGENT_STARTED")
    assert (writer["name"], editor["parentSubagentRunId"]) == ("writer", writer["subagentRunId"])
    assert [name for name, _ in chat.texts()] == ["editor", "writer", "lead"]
    assert chat.of_type("REASONING_MESSAGE_CONTENT")[0]["delta"] == "who writes?"
    older = Chat(swarm, version=None)
    older.say("go")
    assert len(older.of_type("STEP_FINISHED")) == 2 and [name for name, _ in older.texts()] == ["lead"]

    gate = Gate()
    model.sequence("editor", [say("Wrong ", gate, cut=True), say("Right")])
    chat = Chat(swarm)
    chat.say("go", on_event=lambda event: event.get("delta") == "Wrong " and gate.open())
    assert chat.of_type("MESSAGES_SNAPSHOT")
    assert [text for _, text in chat.texts()] == ["Right", "writer: Right", "lead: writer: Right"]

    model.on("editor", lambda request: error(400, "no such luck"))
    chat = Chat(swarm)
    assert chat.say("go")["type"] == "RUN_FINISHED"
    assert "no such luck" in chat.of_type("SUBAGENT_ERROR")[0]["message"]
    end = Chat(swarm, "/agents/editor/ag-ui").say("go")
    assert end["type"] == "RUN_ERROR" and "no such luck" in end["message"]

    model.on("writer", lambda request: say("Mine now"))
    uses(model, "lead", calls(call("handoff", agent="writer")))
    for version in ("1.0", None):
        chat = Chat(swarm, version=version)
        chat.say("go")
        assert chat.texts() == [("writer", "Mine now")] and not chat.of_type("SUBAGENT_STARTED")

    held = Gate()
    model.on("lead", lambda request: say("Half ", held))

    def cancel(event):
        if event.get("delta") == "Half ":
            swarm.ctl("cancel", latest_run(swarm, "lead", "running")["trace_id"])

    assert Chat(swarm).say("go", on_event=cancel)["outcome"] == {"type": "cancelled"}
    assert Chat(swarm, version=None).say("go", on_event=cancel)["code"] == "cancelled"
    held.open()

    good = {"threadId": "t", "runId": "r", "messages": [{"id": "1", "role": "user", "content": "hi"}]}
    forged = [{"interruptId": "x", "status": "resolved"}]
    for bad in ({}, {**good, "messages": []}, {**good, "resume": forged}, {**good, "context": 3}):
        assert swarm.http.post("/ag-ui", json=bad).status_code == 400
    assert swarm.http.post("/agents/nobody/ag-ui", json=good).status_code == 404


def test_questions_are_interrupts(swarm, model):
    start_team(swarm, model)
    uses(model, "writer", transfer("editor"))
    uses(model, "editor", think())
    ann = {"Authorization": f"Bearer {token_of_user(swarm, 'ann', 'writer')}"}
    bob = {"Authorization": f"Bearer {token_of_user(swarm, 'bob', 'writer')}"}

    chat = Chat(swarm, "/agents/writer/ag-ui", headers=ann)
    (interrupt,) = chat.say("go")["outcome"]["interrupts"]
    assert interrupt["toolCallId"] == chat.of_type("TOOL_CALL_START")[-1]["toolCallId"]
    assert chat.of_type("SUBAGENT_FINISHED")[0]["outcome"]["interruptIds"] == [interrupt["id"]]
    entry = {"interruptId": interrupt["id"], "status": "resolved"}
    for headers, payload, status in [(bob, True, 404), (ann, "yes", 400), (ann, None, 400)]:
        body = {"threadId": "t", "runId": "r", "messages": [], "resume": [{**entry, "payload": payload}]}
        assert swarm.http.post(chat.path, json=body, headers=headers).status_code == status
    assert swarm.http.post("/ag-ui", json=body, headers=ann).status_code == 403
    latest_run(swarm, "editor", "waiting")
    kill(swarm, "writer")
    assert "Error" not in chat.resume(interrupt, payload={"approved": True})["result"]
    (approval,) = swarm.http.get("/audit?action=question").json()["entries"]
    assert (approval["who"], approval["action"]) == ("user:ann", "question.approve")

    for answer in ({"status": "cancelled"}, {"payload": {"approved": False, "reason": "not today"}}):
        chat = Chat(swarm, "/agents/editor/ag-ui", version=None)
        result = chat.resume(*chat.say("go")["outcome"]["interrupts"], **answer)["result"]
        assert "Error" in result and ("not today" in result) == ("payload" in answer)

    # One branch asks while the other is in mid-sentence.
    gate, asks = Gate(), Gate()
    uses(model, "lead", fan_out("writer", "editor"))
    model.on("writer", lambda request: say("One ", gate, "two"))
    uses(model, "editor", calls(call("user_prompt", message="Which colour?"), chunks=(asks,)))
    chat = Chat(swarm)
    end = chat.say("go", on_event=lambda event: event.get("delta") == "One " and asks.open())
    assert end["outcome"]["interrupts"][0]["message"] == "editor asks: Which colour?"
    gate.open()
    chat.resume(*end["outcome"]["interrupts"], payload="blue")
    assert sorted(chat.texts()[:2]) == [("editor", "editor: blue"), ("writer", "One two")]
    assert len(chat.texts()) == 3
