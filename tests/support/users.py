"""Accounts on a running swarm."""

import copy

import httpx


def with_token(swarm, token, url=None):
    """The swarm as the holder of this token (None: of none) sees it, over HTTP and through swarmctl."""
    seen = copy.copy(swarm)
    seen.token, seen.url = token, url or swarm.url
    seen.env = {**swarm.env, "AGENTFILE_URL": seen.url, "AGENTFILE_TOKEN": token or ""}
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    seen.http = httpx.Client(base_url=seen.url, headers=headers, timeout=30, trust_env=False, verify=False)
    return seen


def add_user(swarm, name, *agents, role="user"):
    response = swarm.http.post("/users", json={"name": name, "role": role, "agents": agents})
    assert response.status_code == 201, response.text
    return with_token(swarm, response.json()["token"])


def trail(swarm, **filters):
    """The audit trail, oldest first."""
    return swarm.http.get("/audit", params={"limit": 1000, **filters}).json()["entries"][::-1]
