"""Reading a run's event stream as a strict client would."""

from tests.support.swarm import read_events

PAIRS = {
    "RUN_FINISHED": "RUN",
    "RUN_ERROR": "RUN",
    "STEP_FINISHED": "STEP",
    "TEXT_MESSAGE_END": "TEXT_MESSAGE",
}


def events_of(swarm, trace_id, last_id=None):
    headers = {"Last-Event-ID": last_id} if last_id else {}
    with swarm.http.stream("GET", f"/runs/{trace_id}/events", headers=headers) as response:
        assert response.status_code == 200, response.read()
        yield from read_events(response)


def custom(events, name):
    return [event["value"] for event in events if event["type"] == "CUSTOM" and event["name"] == name]


def texts(events):
    """[(agent, text)] of the messages that were not discarded. Asserts that whatever starts ends, once."""
    opened, said = set(), {}
    for event in events:
        kind = event["type"]
        subject = event.get("messageId") or event.get("child_trace_id") or event["trace_id"]
        if kind in ("RUN_STARTED", "STEP_STARTED", "TEXT_MESSAGE_START"):
            key = (kind.rsplit("_", 1)[0], subject)
            assert key not in opened, event
            opened.add(key)
        elif kind in PAIRS:
            opened.remove((PAIRS[kind], subject))
        if kind == "TEXT_MESSAGE_START":
            assert subject not in said, event
            said[subject] = (event["agent"], "")
        elif kind == "TEXT_MESSAGE_CONTENT":
            said[subject] = (event["agent"], said[subject][1] + event["delta"])
        elif kind == "CUSTOM" and event["name"] == "discard":
            del said[event["value"]["messageId"]]
    assert not opened
    return list(said.values())


def flatten(trace):
    """The runs of a call tree, parents first."""
    return [trace, *(run for child in trace["children"] for run in flatten(child))]
