"""A search never answers from part of its documents, or from an old one, in silence."""

from tests.support.model_server import call
from tests.support.tool_use import text_of, tool_user, use


def search(swarm, model, query):
    return text_of(use(swarm, model, "root", call("library", query=query))[0])


def test_a_document_that_was_replaced_outside_the_workspace_is_not_given_as_it_was(any_swarm, model):
    hours, saved = any_swarm.dir / "hours.txt", any_swarm.dir / "hours.new"
    hours.write_text("We open at nine.")
    root = tool_user("root", {"type": "filesystem"}, workspace="private", rag=["library"])
    any_swarm.up({"root": root}, rag={"library": {"docs": ["hours.txt"]}})
    assert "nine" in search(any_swarm, model, "open")
    saved.write_text("We open at ten.")
    saved.rename(hours)
    found = search(any_swarm, model, "open")
    assert "nine" not in found and "hours.txt" in found and "swarmctl restart" in found
    any_swarm.ctl("restart")
    assert "at ten" in search(any_swarm, model, "open")


def test_a_search_that_finds_something_names_what_it_could_not_read(swarm, model):
    (swarm.dir / "docs").mkdir()
    (swarm.dir / "docs/old.txt").write_text("Refunds take a week.")
    (swarm.dir / "docs/new.pdf").write_text("%PDF-1.7 Refunds take a day.")
    swarm.up({"root": tool_user("root", rag=["library"])}, rag={"library": {"docs": ["docs"]}})
    found = search(swarm, model, "refunds")
    assert "a week" in found and "new.pdf is a PDF" in found
