"""/openapi.json against the daemon's own table of routes."""

import re
import subprocess

import jsonschema

from tests.support.adapters import start_team

FORWARDED = "/agents/{name}/{rest}"  # the router's own doing, and in no table


def operations(document):
    return {(method.upper(), path) for path, item in document["paths"].items() for method in item}


def test_the_document_has_every_route_and_no_other(swarm, model):
    start_team(swarm, model)
    table = (
        subprocess.check_output([swarm.bin / "agentd", "routes"], text=True).replace("*}", "}").splitlines()
    )
    everywhere = {tuple(row.split()[:2]) for row in table if "(front door)" not in row}
    at_front = {tuple(row.split()[:2]) for row in table} | {("GET", FORWARDED), ("POST", FORWARDED)}

    response = swarm.http.get("/openapi.json").raise_for_status()
    document = response.json()
    assert operations(document) == at_front, (
        "describe each route in a NAME.api.json: see agentd/api/openapi.h"
    )
    assert operations(swarm.http.get("/agents/writer/openapi.json").json()) == everywhere

    allowed = swarm.http.options("/users").headers["Allow"]
    assert set(allowed.lower().split(", ")) == set(document["paths"]["/users"])
    assert [swarm.http.get(f"/runs?top={flag}").status_code for flag in ("True", "yes")] == [200, 400]

    schemas = document["components"]["schemas"]
    assert set(re.findall(r'"#/components/schemas/([^"]*)"', response.text)) == set(schemas)
    for schema in schemas.values():
        jsonschema.Draft202012Validator.check_schema(schema)
    described = [operation for item in document["paths"].values() for operation in item.values()]
    assert all(operation.get("summary") and len(operation["responses"]) > 1 for operation in described)
    assert len({operation["operationId"] for operation in described}) == len(described)
