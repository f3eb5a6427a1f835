"""A swarm with one agent for each wire protocol, all on the test's model server."""

from concurrent.futures import ThreadPoolExecutor

from tests.support.swarm import KEY

PROVIDERS = {
    "chat": "openai",
    "responses": "openai",
    "anthropic": "anthropic",
    "gemini": "google",
    "bedrock": "bedrock",
}
PROTOCOLS = list(PROVIDERS)


def up_on_every_protocol(swarm, model, names=None, settings=None, top=None, **keys):
    """Each agent is named after its protocol, and so is its model unless `names` has another for it."""
    swarm.env |= {
        "GEMINI_API_KEY": KEY,
        "GOOGLE_GEMINI_BASE_URL": model.url,
        "AWS_BEARER_TOKEN_BEDROCK": KEY,
        "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": model.url,
    }
    model.key = KEY
    models = {
        f"on_{name}": {"provider": provider, "model": (names or {}).get(name, name), **(settings or {})}
        for name, provider in PROVIDERS.items()
    }
    models["on_responses"]["provider_opts"] = {"api_type": "openai_responses"}
    agents = {name: {"model": f"on_{name}", "instruction": "Be brief.", **keys} for name in PROTOCOLS}
    swarm.up(agents, models=models, **(top or {}))


def side_by_side(check, names=PROTOCOLS):
    """Calls `check(name)` for each name at once, so that their waits overlap."""

    def named(name):
        try:
            check(name)
        except AssertionError as failure:
            failure.add_note(f"for {name}")
            raise

    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(named, names))


def custom(events, name):
    return [event["value"] for event in events if event["type"] == "CUSTOM" and event["name"] == name]


def shown_text(events, kind="TEXT"):
    """What a listener is left with, once it has dropped what it was told to discard."""
    dropped = {value["messageId"] for value in custom(events, "discard")}
    deltas = [event for event in events if event["type"] == f"{kind}_MESSAGE_CONTENT"]
    return "".join(event["delta"] for event in deltas if event["messageId"] not in dropped)
