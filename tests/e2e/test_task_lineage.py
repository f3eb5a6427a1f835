"""A Task's inputs all come from one line of work, and say where they came from."""

import pytest

from tests.support.swarm import agent
from tests.support.tasks import do, output, task, zipped

TASKS = {
    "analyse": task("main", "cp materials/batch defect", outputs=["defect"]),
    # Batches that begin with the same letter have the same procedure.
    "match": task("other", "cut -c1 materials/defect > sop", outputs=["sop"], materials_from=["analyse"]),
    "review": task(
        "main",
        "cat materials/defect materials/sop > packet",
        outputs=["packet"],
        materials_from=["analyse", "match"],
    ),
}


@pytest.fixture
def line(swarm):
    swarm.up({"main": agent("main"), "other": agent("other")}, tasks=TASKS)
    return swarm


def analyse(swarm, batch):
    return do(swarm, "analyse", zipped({"batch": batch}))


def outputs(swarm, run):
    return swarm.http.get(f"/task-runs/{run['id']}/outputs").content


def refusal(swarm, name, materials=None, **params):
    return swarm.http.post(f"/tasks/{name}/runs", content=materials, params=params).json()["error"]


def test_a_zip_that_is_passed_on_brings_its_own_lineage(line):
    first = analyse(line, "A1")
    match = do(line, "match", outputs(line, first))
    do(line, "match", outputs(line, analyse(line, "A2")))
    review = do(line, "review", outputs(line, match))
    assert output(line, review, "packet") == b"A1A\n"
    assert sorted(review["materials_from"]) == sorted([first["id"], match["id"]])


def test_saved_outputs_are_known_by_their_content(line):
    first = analyse(line, "A1")
    analyse(line, "B1")
    line.ctl("task", "outputs", first["id"], "-o", "out")
    review = line.json("task", "start", "match", "review", "--materials", "out")
    assert output(line, review, "packet") == b"A1A\n"
    assert review["earlier"][0]["materials_from"] == [first["id"]]


def test_files_that_two_lines_of_work_made_alike_are_not_guessed_at(line):
    for batch in ("A1", "A2"):
        analyse(line, batch)
        do(line, "match")
    assert refusal(line, "review", zipped({"sop": "A\n"}))["code"] == "ambiguous_materials"


def test_from_passes_a_run_on_and_the_terminal_shows_each_source(line):
    first = analyse(line, "A1")
    analyse(line, "B1")
    match = line.json("task", "start", "match", "--from", first["id"])
    shown = line.ctl("task", "start", "review", "--from", match["id"]).stderr
    assert f"materials/defect: from analyse, run {first['id']}" in shown
    assert f"materials/sop: from match, run {match['id']}" in shown


def test_from_must_name_a_completed_run_of_ones_own(line):
    token = line.http.post("/users", json={"name": "ann", "agents": ["main", "other"]}).json()["token"]
    theirs = analyse(line, "A1")["id"]
    line.http.headers["Authorization"] = f"Bearer {token}"
    assert "no completed Task run" in refusal(line, "match", **{"from": theirs})["message"]


def test_the_latest_runs_are_not_mixed_across_lines_of_work(line):
    analyse(line, "A1")
    do(line, "match")
    analyse(line, "B1")
    assert refusal(line, "review")["code"] == "no_materials"
    do(line, "match")
    assert output(line, do(line, "review"), "packet") == b"B1B\n"


def test_an_upload_is_not_credited_to_the_run_that_it_replaces(line):
    analyse(line, "A1")
    match = do(line, "match", zipped({"defect": "C1"}))
    assert match["materials_from"] == []
    assert match["inputs"] == [{"path": "defect", "task": None, "run": None}]
    assert "replaced by other files" in refusal(line, "review", **{"from": match["id"]})["message"]
