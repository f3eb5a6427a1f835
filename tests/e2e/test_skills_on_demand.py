import json

from tests.support.model_server import call
from tests.support.swarm import wait_for
from tests.support.tool_use import assert_failed, text_of, tool_user, use, web_site


def write_skill(folder, description, body="", **files):
    folder.mkdir(parents=True)
    (folder / "SKILL.md").write_text(f"---\nname: {folder.name}\ndescription: {description}\n---\n{body}")
    for name, text in files.items():
        (folder / name).write_text(text)


def test_local_skills_are_listed_and_read_when_asked_for(any_swarm, model, tmp_path):
    swarm = any_swarm
    write_skill(swarm.home / ".claude/skills/review", "The home's way to review")
    write_skill(swarm.home / ".codex/skills/group/deploy", ">\r\n  Ships\r\n  a release", "Tag it first.")
    write_skill(swarm.dir / ".agents/skills/review", "Reviews code", "Read rules.", rules="No gotos.")
    write_skill(tmp_path / "private", "Not the project's")
    (swarm.dir / ".agents/skills/planted").symlink_to(tmp_path / "private")
    (swarm.dir / ".agents/skills/review/leak").symlink_to(tmp_path / "private/SKILL.md")

    done = swarm.up({"root": tool_user("root", skills=True)})
    deploy, review, rules, *refused = use(
        swarm,
        model,
        "root",
        call("read_skill", name="deploy"),
        call("read_skill", name="review"),
        *(
            call("read_skill_file", skill_name="review", path=path)
            for path in ["./rules", "leak", "../TOOLS.md"]
        ),
        call("read_skill", name="planted"),
        yolo=False,
    )

    system = model.requests("root")[0].system
    assert "- deploy: Ships a release" in system and "- review: Reviews code" in system
    assert "Tag it first" not in system and "planted" not in system and "left out" in done.stderr
    assert text_of(deploy).endswith("Tag it first.") and text_of(review).endswith("Read rules.")
    assert text_of(rules) == "No gotos."
    for result, reason in zip(refused, ["No such file", "into the skill's folder", "no skill"], strict=True):
        assert_failed(result, reason)


def test_skills_come_from_a_site_once_it_is_up(swarm, model):
    with web_site() as site:
        swarm.up({"root": tool_user("root", skills=[f"{site.url}/team/"])})
        assert "404" in swarm.invoke()["missing_tools"][0]["error"]

        base = "/team/.well-known/skills"
        site.pages[f"{base}/index.json"] = json.dumps(
            {"skills": [{"name": "pdf", "description": "Fills forms"}]}
        )
        site.pages[f"{base}/pdf/SKILL.md"] = "Use the guide."
        site.pages[f"{base}/pdf/notes/a%20guide%3F.md"] = "Flatten it."
        wait_for(lambda: "missing_tools" not in swarm.invoke())
        manual, guide, absent = use(
            swarm,
            model,
            "root",
            call("read_skill", name="pdf"),
            call("read_skill_file", skill_name="pdf", path="notes/a guide?.md"),
            call("read_skill_file", skill_name="pdf", path="none.md"),
        )

    assert "- pdf: Fills forms" in model.requests("root")[-1].system
    assert (text_of(manual), text_of(guide)) == ("Use the guide.", "Flatten it.")
    assert_failed(absent, "404")
