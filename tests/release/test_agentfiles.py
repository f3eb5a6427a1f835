"""Each key that the release took, and each agentfile in its manual and examples, works today."""

import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from tests.e2e.test_docs import FENCE, as_agentfile
from tests.release.build import BIN, SOURCE
from tests.release.comparing import assert_none
from tests.support.swarm import RELEASE_BIN, agent


@pytest.fixture
def versions(make_swarm):
    """The release, and today's build without sanitizers, as it is run hundreds of times."""
    return make_swarm(bin_dir=BIN), make_swarm(bin_dir=RELEASE_BIN)


def forms(schema, root):
    """The plain schemas, any of which a value may fit."""
    if "$ref" in schema:
        return forms(root["definitions"][schema["$ref"].rpartition("/")[2]], root)
    choices = schema.get("anyOf") or schema.get("allOf")
    return [form for choice in choices for form in forms(choice, root)] if choices else [schema]


def types(form):
    return {form["type"]} if isinstance(form.get("type"), str) else set(form.get("type", ()))


def offers(schema, root, path=()):
    """Yields (path, what may stand there): each type and choice, and whether it is required."""
    for form in forms(schema, root):
        yield from ((path, word) for word in [*types(form), *map(json.dumps, form.get("enum", ())), "a key"])
        yield from (((*path, key), "required") for key in form.get("required", ()))
        inner = {**form.get("properties", {}), "*": form.get("additionalProperties"), 0: form.get("items")}
        for step, below in inner.items():
            if isinstance(below, dict):
                yield from offers(below, root, (*path, step))


def test_the_schema_takes_each_key_type_and_choice_that_it_did(versions):
    old, new = ({*offers(schema, schema)} for schema in (swarm.json("schema") for swarm in versions))
    paths = {path for path, _ in old}
    assert len(paths) > 400
    assert_none([offer for offer in old - new if offer[1] != "required"])
    assert_none([(path, word) for path, word in new - old if word == "required" and path[:-1] in paths])


def keys_in_force(swarm):
    """From the key reference, as (section, key): those that are supported and have an effect."""
    sections = re.split(r"^## (.*)", swarm.ctl("schema", "--markdown").stdout, flags=re.M)[1:]
    return {
        (section, key)
        for section, table in zip(sections[::2], sections[1::2], strict=True)
        for key in re.findall(r"^\| `([^`]+)` \|(?!.*No effect\.)", table, re.M)
    }


def test_each_key_that_had_an_effect_is_still_supported(versions):
    old, new = map(keys_in_force, versions)
    assert len(old) > 250
    assert_none(old - new)


def manual_files(top_keys):
    """Yields each YAML block of the release's manual, made whole."""
    for page in sorted([*SOURCE.glob("*.md"), *SOURCE.glob("docs/*.md")]):
        for _, language, block in FENCE.findall(page.read_text()):
            if language == "yaml":
                yield (
                    page.name,
                    yaml.safe_dump(as_agentfile(yaml.safe_load(block), top_keys), sort_keys=False),
                )


def write_with_its_needs(swarm, text):
    """Gives the variables that it names."""
    for folder in re.findall(r"\./skills/[\w-]+", text):
        (swarm.dir / folder).mkdir(parents=True, exist_ok=True)
        (swarm.dir / folder / "SKILL.md").write_text("---\ndescription: A Skill\n---\n")
    swarm.write(text)
    return dict.fromkeys(re.findall(r"\$\{(?:env\.)?([A-Z_]+)\}", text), "0123456789abcdef")


def refusals(swarm, **options):
    verdict = swarm.json("validate", status=None, **options)
    return [fault["message"] for fault in verdict["errors"] + verdict["unsupported"]]


def test_each_agentfile_of_the_manual_is_valid(versions):
    old, new = versions
    files = list(manual_files(old.json("schema")["properties"].keys()))
    assert len(files) > 25
    assert_none(
        [
            (page, fault)
            for page, text in files
            for fault in refusals(new, env=write_with_its_needs(new, text))
        ]
    )


def test_each_agentfile_of_the_manual_that_needs_no_other_server_answers(versions, model):
    old, new = versions
    needs_more = re.compile(r"://|\b(mcp|lsp|image|placement)\b")
    files = [
        file
        for file in manual_files(old.json("schema")["properties"].keys())
        if not needs_more.search(file[1])
    ]
    assert len(files) > 12
    (new.dir / "docs").mkdir()
    faults = []
    for page, text in files:
        env = {**write_with_its_needs(new, text), "OLLAMA_HOST": model.url, "AGENTFILE_TRUST": "1"}
        done = new.ctl(
            "run", "agentfile.yaml", "hello", "--runtime", "process", "--port", 0, env=env, status=None
        )
        faults += [(page, done.stderr)] if done.stdout != "ok\n" else []
        new.ctl("down", "--volumes", status=None)
    assert_none(faults)


def run_newsroom(swarm):
    return swarm.ctl("invoke", "/story RAG").stdout


def run_inspection(swarm):
    swarm.ctl("task", "start", "analyse", "match", "plan", "review", "--materials", "materials")
    swarm.ctl("task", "outputs", "review", "-o", "out")
    return re.sub(r"[0-9a-f]{32}", "ID", (swarm.dir / "out/review-packet.md").read_text())


@pytest.mark.parametrize(("example", "use"), [("newsroom", run_newsroom), ("inspection", run_inspection)])
def test_an_example_gives_the_same_result(versions, example, use):
    for swarm in versions:
        shutil.copytree(SOURCE / "examples" / example, swarm.dir, dirs_exist_ok=True)
        swarm.up()
    old, new = ThreadPoolExecutor().map(use, versions)
    assert old and old == new


def offered_arguments(swarm, model):
    """Of each built-in tool, as (agent, tool, argument, whether it is required)."""
    kinds = "filesystem shell think todo memory fetch user_prompt tasks background_agents".split()
    links = dict.fromkeys(["collaborators", "sub_agents", "handoffs"], ["other"])
    team = {"one": agent("one", toolsets=[{"type": kind} for kind in kinds], **links)}
    swarm.up({**team, "other": agent("other", tools="all")})
    for name in ("one", "other"):
        swarm.invoke(agent=name)
        for tool, schema in model.requests(name)[-1].schemas.items():
            yield name, tool, None, False
            for argument in schema.get("properties", ()):
                yield name, tool, argument, False
            for argument in schema.get("required", ()):
                yield name, tool, argument, True


def test_the_tools_that_prompts_and_rules_name_keep_their_arguments(versions, model):
    old, new = ({*offered_arguments(swarm, model)} for swarm in versions)
    tools = {offer[:2] for offer in old}
    assert len(tools) > 50
    assert_none([offer for offer in old - new if not offer[3]])
    assert_none([offer for offer in new - old if offer[3] and offer[:2] in tools])
