"""Files that hold secrets, and those that a path rule covers, never reach the model unasked."""

import json
from functools import partial

from tests.support.file_tools import FILES, edit, plant, read, search, write
from tests.support.model_server import call, calls, say
from tests.support.peers import Caller, python_in, with_peers
from tests.support.swarm import wait_for
from tests.support.tool_use import assert_failed, ninetrix_agent, text_of, tool_user, use

TOKEN = "token=hunter2"
SECRETS = [
    ".env.local",
    "api/prod.env",
    ".npmrc",
    "api/.pypirc",
    ".netrc",
    "id_ed25519",
    "tls/site.key",
    ".ssh/deploy",
]


def start(swarm, model, *toolsets, **permissions):
    swarm.up({"root": tool_user("root", *toolsets or [FILES], permissions=permissions)})
    return partial(use, swarm, model, "root", yolo=False)


def questions_for(swarm, model, *made, name="root"):
    """Each of the calls must ask."""
    model.script(name, [calls(*made), say("done")])
    trace_id = swarm.invoke(agent=name)["trace_id"]
    wait_for(lambda: len(swarm.run(trace_id)["questions"]) == len(made), 5, "a question for each call")
    return trace_id, swarm.run(trace_id)["questions"]


def assert_unseen(model):
    assert "hunter2" not in json.dumps([request.body for request in model.requests("root")])


def test_reading_a_file_that_holds_secrets_asks(any_swarm, model):
    start(any_swarm, model)
    plant(any_swarm.dir, dict.fromkeys([*SECRETS, "clone/.git/config"], TOKEN))
    questions_for(
        any_swarm,
        model,
        *map(read, [*SECRETS, "clone/.git/./config"]),
        call("read_multiple_files", paths=["agentfile.yaml", ".npmrc"]),
        search("token", ".netrc"),
    )
    assert_unseen(model)


def test_an_approved_read_gives_the_file(swarm, model):
    start(swarm, model)
    plant(swarm.dir, {".npmrc": TOKEN})
    trace_id, (question,) = questions_for(swarm, model, read(".npmrc"))
    swarm.http.post(f"/questions/{question['id']}", json={"approve": True})
    assert swarm.wait(trace_id)["status"] == "completed"
    assert text_of(model.requests("root")[-1].results[0]) == TOKEN


def test_only_an_allow_rule_that_names_a_secret_file_spares_the_question(swarm, model):
    run = start(swarm, model, allow=["read_file", "edit_file", "read_file:path=*", "read_file:path=.npmrc"])
    plant(swarm.dir, dict.fromkeys([".npmrc", ".netrc", ".env.example", "id_ed25519.pub"], TOKEN))
    assert list(map(text_of, run(*map(read, [".npmrc", ".env.example", "id_ed25519.pub"])))) == [TOKEN] * 3
    questions_for(swarm, model, read(".netrc"), edit(".netrc", ("token=h", "token=H")))


def test_ninetrix_tools_ask_for_a_secret_file_too(swarm, model):
    swarm.up({"solo": ninetrix_agent("solo", "filesystem")})
    questions_for(swarm, model, read(".npmrc"), name="solo")


def test_a_search_leaves_out_files_that_hold_secrets_and_names_them(any_swarm, model):
    run = start(any_swarm, model, {**FILES, "ignore_vcs": False})
    plant(any_swarm.dir / "app", dict.fromkeys([*SECRETS, ".git/config"], TOKEN) | {"a.txt": "token=none"})
    found, note = text_of(run(search("token=", "app"))[0]).splitlines()
    assert found == "app/a.txt:1:1: token=none"
    assert note.startswith("[Left out: ") and all(
        f"app/{name} (may hold" in note for name in [*SECRETS, ".git/config"]
    )


def test_a_link_to_a_file_that_holds_secrets_is_refused(any_swarm, model):
    run = start(any_swarm, model, FILES, {"type": "tasks"}, allow=["edit_file", "create_task"])
    plant(any_swarm.dir, {".npmrc": TOKEN, ".ssh/deploy": TOKEN})
    (any_swarm.dir / "notes").symlink_to(".npmrc")
    (any_swarm.dir / "folder").symlink_to(".ssh")
    *refused, within, several = run(
        read("notes"),
        search("token", "notes"),
        edit("notes", ("token", "x")),
        call("create_task", title="t", path="notes"),
        read("folder/deploy"),
        call("read_multiple_files", paths=["notes"]),
    )
    for result in refused:
        assert_failed(result, "notes leads to .npmrc")
    assert_failed(within, "leads to .ssh/deploy")
    assert "Error: notes leads to .npmrc" in text_of(several)
    assert_unseen(model)


RULES = {"deny": ["read_file:path=vault/*"], "ask": ["read_file:path=*.private"]}
RULED = {"vault/a.txt": TOKEN, "docs/b.private": TOKEN, "docs/c.txt": "token=none"}


def test_a_path_rule_covers_a_search_of_a_folder_above(any_swarm, model):
    plant(any_swarm.dir, RULED)
    assert text_of(start(any_swarm, model, **RULES)(search("token="))[0]) == (
        "docs/c.txt:1:1: token=none\n"
        '[Left out: docs/b.private (needs approval by the rule "read_file:path=*.private"); '
        'vault/ (denied by the rule "read_file:path=vault/*")]'
    )


def test_a_rule_for_read_file_covers_the_other_ways_to_read(swarm, model):
    plant(swarm.dir, RULED)
    run = start(swarm, model, **RULES)
    for result in run(
        call("read_multiple_files", paths=["docs/c.txt", "vault/a.txt"]), search("token", "vault")
    ):
        assert_failed(result, "denied")
    trace_id, (question,) = questions_for(swarm, model, search("token", "docs/b.private"))
    assert_unseen(model)
    swarm.http.post(f"/questions/{question['id']}", json={"approve": True})
    swarm.wait(trace_id)
    assert TOKEN in text_of(model.requests("root")[-1].results[0])


def test_a_path_rule_covers_links(any_swarm, model):
    plant(any_swarm.dir, RULED)
    for name, target in {"open": "vault", "b.txt": "docs/b.private", "c.txt": "docs/c.txt"}.items():
        (any_swarm.dir / name).symlink_to(target)
    run = start(any_swarm, model, deny=[*RULES["deny"], "write_file:path=vault/*"], ask=RULES["ask"])
    *denied, asked, free = run(
        read("open/a.txt"),
        search("token", "open"),
        write("open/new.txt", "x"),
        edit("open/a.txt", ("token", "x")),
        read("b.txt"),
        read("c.txt"),
        yolo=True,
    )
    for result in denied:
        assert_failed(result, "denied by the rule")
    assert_failed(asked, "b.txt leads to docs/b.private (needs approval")
    assert text_of(free) == "token=none"
    assert [path.read_text() for path in (any_swarm.dir / "vault").iterdir()] == [TOKEN]


def test_a_listing_stays_out_of_a_folder_only_by_its_own_rule(swarm, model):
    plant(swarm.dir / "app", RULED)
    run = start(
        swarm, model, deny=["*:path=app/vault/*", "write_file:path=app/docs/*", "read_file:path=app/docs/*"]
    )
    assert text_of(run(call("directory_tree", path="app"))[0]) == (
        'docs/\n  b.private\n  c.txt\nvault/\n[Left out: vault/ (denied by the rule "*:path=app/vault/*")]'
    )


def test_retrieval_leaves_out_guarded_documents(any_swarm, model):
    plant(any_swarm.dir, RULED | {"docs/site.key": TOKEN, "docs/wide.txt": "token=été".encode("utf-16")})
    root = tool_user("root", rag=["library"], permissions=RULES)
    any_swarm.up({"root": root}, rag={"library": {"docs": ["docs", "vault"]}})
    found = text_of(use(any_swarm, model, "root", call("library", query="token"), yolo=False)[0])
    assert "token=none" in found and "token=été" in found
    assert "vault/a.txt (denied" in found and "docs/b.private (needs approval" in found
    assert_unseen(model)


def test_a_skills_secret_file_is_not_shown(swarm, model):
    skill = "---\nname: ship\ndescription: Ships\n---\nTag it."
    plant(swarm.dir / ".agents/skills/ship", {"SKILL.md": skill, "deploy.key": TOKEN})
    swarm.up({"root": tool_user("root", skills=True)})
    (result,) = use(swarm, model, "root", call("read_skill_file", skill_name="ship", path="deploy.key"))
    assert_failed(result, "may hold secrets")


def test_a_language_server_neither_shows_nor_edits_a_guarded_file(swarm, model):
    module = 'key = "hunter2"\n'
    plant(swarm.dir, {"vault/keys.py": module, "a.py": "from vault.keys import key\n\nprint(key)\n"})
    rules = {"deny": ["read_file:path=vault/*", "edit_file:path=vault/*"]}
    swarm.up(with_peers({"type": "lsp", **python_in("current", "-m", "pylsp")}, permissions=rules))
    ask, place = Caller(swarm, model), {"file": "a.py", "line": 3, "character": 8}
    assert (
        ask("lsp_definition", **place)
        == '[Left out: vault/keys.py (denied by the rule "read_file:path=vault/*")]'
    )
    assert "denied" in ask("lsp_document_symbols", file="vault/keys.py")
    assert "also wants to edit vault/keys.py" in ask("lsp_rename", **place, new_name="other")
    assert (swarm.dir / "vault/keys.py").read_text() == module
