"""A client of a swarm whose agents may be killed at any moment."""

import httpx

from tests.support.swarm import wait_for


def persist(attempt):
    """Repeats a request until the swarm is there to take it."""

    def once():
        try:
            response = attempt()
        except httpx.TransportError:
            return None
        return None if response.status_code >= 500 else [response]

    return wait_for(once, 180, "the swarm to answer")[0]


def see_through(swarm, message, **fields):
    """Invokes as a careful client would, approving whatever is asked."""
    keyed = {
        "json": {"message": message, **fields},
        "headers": {"Idempotency-Key": message.replace(" ", "-")},
    }
    while (run := persist(lambda: swarm.http.post("/invoke", **keyed)).json())["status"] == "waiting":
        path = f"/questions/{run['questions'][0]['id']}"
        assert persist(lambda path=path: swarm.http.post(path, json={"approve": True})).status_code in (
            200,
            409,
        )
    return run


def pids_when_healthy(swarm, dead):
    def healthy():
        rows = swarm.json("status", status=None)["agents"]
        return all(row["healthy"] and row["pid"] != dead for row in rows) and {
            r["name"]: r["pid"] for r in rows
        }

    return wait_for(healthy, 180, "every agent to be healthy")
