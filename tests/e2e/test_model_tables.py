"""Prices and retirements: what the tables say, and what happens for a model that they lack."""

import json
import re

import pytest

from tests.support.model_server import call, calls, say
from tests.support.swarm import KEY, ROOT, agent

TABLES = ROOT / "swarmctl/agentfile/models"
RETIREMENTS, PROVIDERS = (
    json.loads((TABLES / f"{name}.json").read_text()) for name in ["retirements", "providers"]
)


def on(name, **keys):
    return agent("root", **keys) | {"model": name}


def warnings_for(swarm, agents, **top):
    return [warning["message"] for warning in swarm.write(agents, **top).json("validate")["warnings"]]


def test_a_current_model_is_charged_its_list_price(swarm, model):
    done = swarm.up({"root": on("anthropic/claude-opus-5-6")}, limits={"max_cost": 1})
    model.script("claude-opus-5-6", [say("hi", usage=(110_000, 1000, 100_000))])
    assert swarm.invoke()["usage"]["cost_usd"] == pytest.approx(0.04 + 0.02 + 0.02)
    assert "price" not in done.stderr


@pytest.mark.parametrize(
    "usage, requests",
    [((100_000, 4000), 2), ((100_000, 4000, 100_000), 7)],
    ids=["$0.60 a call", "$0.15 a call, from the cache"],
)
def test_an_unpriced_model_counts_as_the_dearest_of_its_family(swarm, model, usage, requests):
    swarm.up({"root": on("anthropic/claude-opus-9", toolsets=[{"type": "think"}])}, limits={"max_cost": 1})
    model.on(None, lambda request: calls(call("think", thought=str(request.turn)), usage=usage))
    run = swarm.invoke()
    assert (run["error"]["code"], len(model.requests())) == ("max_cost", requests)
    assert run["usage"]["cost_usd"] is None


def test_up_says_how_a_limit_counts_each_unpriced_model(swarm):
    stated = on("openai/stated", price={"input": 1, "output": 1})
    team = {"a": on("anthropic/claude-sonnet-9", fallback={"models": ["openai/mystery"]}), "b": stated}
    said = swarm.up({"root": on("openai/gpt-9-luna", limits={"max_cost": 1}, sub_agents=["a", "b"]), **team})
    assert re.findall(r"price of (\S+) is unknown.* as (\S+ in and \S+ out)", said.stderr) == [
        ("openai/gpt-9-luna", "$0.2 in and $1.2 out"),
        ("openai/mystery", "$1 in and $3 out"),
        ("anthropic/claude-sonnet-9", "$3 in and $15 out"),
    ]


def test_up_says_nothing_of_prices_without_a_cost_limit(swarm):
    assert "price" not in swarm.up({"root": on("anthropic/claude-opus-9")}).stderr


def test_validate_names_the_successor_of_a_retiring_model_wherever_it_is_used(swarm):
    execution = {"verify_steps": True, "verifier": {"model": "gpt-4o-2024-08-06"}}
    fallback = {"models": ["old", "bedrock/us.anthropic.claude-opus-4-1-20250805-v1:0"]}
    agents = {"root": on("openai/gpt-5-mini", execution=execution, fallback=fallback)}
    said = warnings_for(swarm, agents, models={"old": {"provider": "gemini", "model": "gemini-2.5-flash"}})
    pattern = r"(\S+) (?:was|will be) retired on (\S+); its successor is (\S+)"
    assert sorted(re.fullmatch(pattern, message).groups() for message in said) == [
        (fallback["models"][1], "2027-01-08", "bedrock/global.anthropic.claude-opus-5-6"),
        ("gemini/gemini-2.5-flash", "2026-12-01", "gemini/gemini-3.8-flash"),
        ("openai/gpt-4o-2024-08-06", "2027-01-14", "openai/gpt-6.1-terra"),
        ("openai/gpt-5-mini", "2026-12-11", "openai/gpt-6.1-terra"),
    ]


def test_up_warns_of_a_retired_model_and_starts(swarm):
    assert "its successor is openai/gpt-6.1-terra" in swarm.up({"root": on("openai/gpt-5-mini")}).stderr


def test_a_model_on_another_server_is_not_called_retired(swarm):
    own = {"provider": "openai", "model": "gpt-5-mini", "base_url": "http://localhost:4000/v1"}
    assert warnings_for(swarm, {"root": on("own")}, models={"own": own}) == []


def test_init_writes_a_current_model(swarm):
    swarm.env = {name: value for name, value in swarm.env.items() if "ANTHROPIC" not in name}
    assert swarm.json("init", env={"OPENAI_API_KEY": KEY})["model"] == "openai/gpt-6.1-terra"


def test_each_suggested_model_has_a_price_and_is_not_retiring(swarm):
    names = {
        f"{provider}/{row['successor']}" for provider, rows in RETIREMENTS.items() for row in rows.values()
    }
    for provider, preset in PROVIDERS["presets"].items():
        if "auto" in preset and not preset.get("local"):
            names |= {f"{provider}/{name}" for name in [preset["auto"], *preset.get("suggested", [])]}
    for preset in PROVIDERS["presets"].values():
        swarm.env |= dict.fromkeys(preset.get("keys", [])[:1], KEY)
    said = swarm.up({"root": on(",".join(sorted(names)))}, limits={"max_cost": 1}).stderr
    assert len(names) > 15 and "price" not in said and "retired" not in said


def test_no_default_doc_or_example_names_a_retiring_model():
    names = "|".join(re.escape(name) for rows in RETIREMENTS.values() for name in rows)
    mention = re.compile(rf"(?<![\w-])(?:{names})(?:-0|-latest|-\d{{8}}|-\d{{4}}-\d\d-\d\d)?(?![\w-]|\.\d)")
    paths = [ROOT / "README.md", ROOT / "CONTRIBUTING.md"]
    paths += [
        path for top in ["docs", "examples", "swarmctl", "agentd", "lib"] for path in (ROOT / top).rglob("*")
    ]
    texts = {
        path: path.read_text()
        for path in paths
        if path.suffix in (".md", ".yaml", ".yml", ".json", ".c", ".h", ".js", ".html", ".py")
        and path not in (TABLES / "prices.json", TABLES / "retirements.json")
    }
    texts[TABLES / "providers.json"] = json.dumps(PROVIDERS["presets"])  # its rules describe old models too
    assert mention.search("model: openai/gpt-4o.") and not mention.search("gpt-5.6-luna")
    assert [(path.name, name) for path, text in texts.items() for name in mention.findall(text)] == []
