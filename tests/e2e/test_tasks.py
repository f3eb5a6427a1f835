import hashlib
import json
import random
import shutil
import signal
import socket
import stat
import struct
import subprocess
import unicodedata
import zipfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.support.model_server import Gate, call, calls, error, say
from tests.support.swarm import KEY, ROOT, agent, wait_for
from tests.support.tasks import (
    HOLD,
    audit,
    do,
    ended,
    folder,
    held,
    log,
    output,
    start,
    task,
    until,
    unzipped,
    zipped,
)
from tests.support.teams import kill


def team(*names, **keys):
    return {name: agent(name, workspace=f"./{name}", **keys) for name in names}


def test_the_inspection_example_in_containers_with_no_key(docker_swarm):
    swarm = docker_swarm
    swarm.env = {name: value for name, value in swarm.env.items() if "API_KEY" not in name}
    shutil.copytree(ROOT / "examples/inspection", swarm.dir, dirs_exist_ok=True)
    shutil.make_archive(swarm.dir / "in", "zip", swarm.dir / "materials")
    swarm.up(None, "--name", swarm.name)
    run = swarm.json("task", "start", "analyse", "match", "plan", "review", "--materials", "in.zip")
    assert (run["task"], run["agent"], run["status"]) == ("review", "coordinator", "completed")
    assert (run["outputs"], run["error"]) == (["review-packet.md"], None)
    assert [earlier["task"] for earlier in run["earlier"]] == ["analyse", "match", "plan"]
    swarm.ctl("task", "outputs", run["id"], "-o", "out")
    packet = (swarm.dir / "out/review-packet.md").read_text()
    assert all(part in packet for part in ["4 of 6 defects", "SOP-114", "3. Print five boards"])

    look = "(ls skills/; cat TOOLS.md; ls ..; touch skills/report-writing/x 2>&1) > seen; true"
    swarm.ctl("task", "create", "look", "-a", "coordinator", "--run", look, "-o", "seen")
    seen = output(swarm, do(swarm, "look"), "seen").decode()
    assert seen.startswith("TOOLS.md\nreport-writing\n# Skills") and "sop-search" not in seen
    assert "Read-only file system" in seen
    assert "Lays out a review packet." in seen and "`skills/report-writing/packet.sh`" in seen
    assert run["id"] in seen and run["earlier"][0]["id"] not in seen


def test_the_files_are_believed_and_not_the_message(swarm):
    made = ["out.md"]
    older = "$(ls ../*/out.md | head -n 1)"
    stale = {"linked": f"ln -s {older} .", "hard": f"ln {older} .", "moved": f"mv {older} ."}
    tasks = {
        "boast": task("worker", "echo 'Success! All files written.'", outputs=made),
        "once": task("worker", "[ -e ../../done ] || echo first > out.md; touch ../../done", outputs=made),
        **{name: task("worker", command, outputs=made) for name, command in stale.items()},
        "folder": task("worker", "mkdir out.md", outputs=made),
        "pipe": task("worker", "mkfifo out.md", outputs=made),
        "through": task("worker", "echo x > materials/out.md; ln -s materials d", outputs=["d/out.md"]),
        "leak": task("worker", "cp materials/notes out.md; tail -c 100 out.md", outputs=made),
        "variable": task("worker", "echo ${env.DB_PASSWORD} | tee out.md", outputs=made),
    }
    swarm.env["DB_PASSWORD"] = password = "correct-horse-battery"
    swarm.up(team("main", "worker"), tasks=tasks)

    done = swarm.ctl("task", "start", "boast", status=1)
    assert "Success!" in done.stderr and "the output out.md does not exist" in done.stderr
    first = do(swarm, "once")
    assert output(swarm, first, "out.md") == b"first\n"
    digest = hashlib.blake2b(b"first\n", digest_size=32).hexdigest()
    assert first["files"] == [{"path": "out.md", "bytes": 6, "blake2b": digest}]
    (folder(swarm, first) / "out.md").write_text("other\n")
    for path in ["outputs", "outputs/out.md"]:
        refusal = swarm.http.get(f"/task-runs/{first['id']}/{path}")
        assert refusal.status_code == 409 and "has changed" in refusal.text
    assert swarm.http.get(f"/task-runs/{first['id']}/outputs/materials").status_code == 404

    for name in ["once", "linked", "folder", "pipe", "through", "hard", "moved"]:
        for leftover in (swarm.dir / "worker/task-runs").glob("*/out.md"):
            if leftover.parent != folder(swarm, first):
                leftover.rename(leftover.with_name("gone"))
        run = do(swarm, name)
        assert (run["status"], run["error"]["code"], run["outputs"]) == ("failed", "missing_output", []), name
        assert run["steps"][0]["status"] == "completed", name

    seeded = random.Random(7)
    for before in [0, 128 * 1024 - 9, 512 * 1024 - 1, seeded.randrange(1 << 20)]:
        run = do(swarm, "leak", zipped({"notes": b"." * before + KEY.encode()}))
        assert (run["status"], run["error"]["code"]) == ("failed", "secret_in_output")
    for path in ["outputs", "outputs/out.md"]:
        assert swarm.http.get(f"/task-runs/{run['id']}/{path}").status_code == 409
    assert "[REDACTED]" in log(swarm, run) and KEY not in log(swarm, run)
    run = do(swarm, "variable")
    assert run["error"]["code"] == "secret_in_output"
    assert password not in log(swarm, run) + json.dumps(run) + swarm.http.get("/tasks").text


def test_steps_retry_time_out_go_on_and_stop(swarm):
    third_time = "echo try >> tries; [ $(wc -l < tries) = 3 ]"
    tasks = {
        "flaky": task("main", {"run": third_time, "retry": 5}, outputs=["tries"]),
        "hopeless": task("main", {"run": "echo try >> tries; exit 7", "retry": 1}, "touch after"),
        "slow": task(
            "main",
            {"run": "sleep 60", "timeout": "100ms", "on_failure": "continue"},
            "echo 3 > n",
            outputs=["n"],
        ),
        "loud": task("main", "seq 1000000; printf 'caf\\303\\251\\033[2J'"),
        "hold": task("main", f"echo waiting; {HOLD}", "touch after"),
        "double": task("other", "expr $(cat materials/n) \\* 2 > m", outputs=["m"], materials_from=["slow"]),
    }
    swarm.up(team("main", "other"), tasks=tasks)
    run = do(swarm, "flaky")
    assert (output(swarm, run, "tries"), run["steps"][0]["attempts"]) == (b"try\n" * 3, 3)
    assert "== step 1, try 3" in swarm.ctl("task", "log", "flaky").stdout

    run = swarm.json("task", "start", "hopeless", "flaky", status=1)
    assert (run["task"], run["error"]["message"]) == ("hopeless", "step 1: exit status 7")
    assert [(step["status"], step["attempts"]) for step in run["steps"]] == [("failed", 2), ("pending", 0)]
    assert len(swarm.json("task", "runs", "flaky")["runs"]) == 1

    assert "has no completed run" in swarm.ctl("task", "start", "double", status=1).stderr
    assert "no Task" in swarm.ctl("task", "start", "slow", "typo", status=1).stderr
    first = swarm.json("task", "start", "slow", "double", "--detach")
    run = swarm.json("task", "attach", first["id"])
    assert output(swarm, run, "m") == b"6\n" and run["materials_from"] == [first["id"]]
    timed_out, went_on = run["earlier"][0]["steps"]
    assert "timed out after 100ms" in timed_out["error"]
    assert (went_on["status"], went_on["attempts"]) == ("completed", 1)
    assert output(swarm, do(swarm, "double", zipped({"n": "5"})), "m") == b"10\n"

    text = log(swarm, do(swarm, "loud"))
    assert len(text) < 400_000 and "\n1\n2\n" in text and "\n1000000\ncafé" in text and "\033" not in text

    run = start(swarm, "hold", then="flaky")
    wait_for(lambda: "\nwaiting\n" in log(swarm, run))
    stopped = swarm.json("task", "stop", run["id"])
    assert (stopped["status"], stopped["error"]["message"]) == ("cancelled", "stopped by admin")
    assert "next" not in stopped and not (folder(swarm, run) / "after").exists()
    own = [entry["action"] for entry in audit(swarm, "task") if entry["target"] == run["id"]]
    assert sorted(own) == ["task.end", "task.start", "task.stop"]

    with swarm.spawn("task", "start", "hold") as following:
        assert any(line == "waiting\n" for line in following.stderr)
        following.send_signal(signal.SIGINT)
        assert following.wait(30) == 130
    runs = swarm.json("task", "runs")["runs"]
    assert runs[0]["status"] == "cancelled"
    page = swarm.http.get("/task-runs?limit=5").json()
    rest = swarm.http.get(f"/task-runs?before={page['next']}").json()
    assert [run["id"] for run in page["runs"] + rest["runs"]] == [run["id"] for run in runs] and not rest[
        "next"
    ]
    wait_for(lambda: swarm.ctl("prune", "--older-than", "0s") and not swarm.json("task", "runs")["runs"])
    assert not list(swarm.dir.glob("*/task-runs/*"))


def as_on_windows(name, content):
    """Explorer's: an OEM code page with no flag for it, and backslashes."""
    stand_in = "x" * len(name.encode("cp437"))
    entry = zipfile.ZipInfo(stand_in)
    entry.create_system = 0
    return zipped({entry: content}).replace(stand_in.encode(), name.encode("cp437"))


def as_on_macos(name, content):
    """Finder's: decomposed UTF-8 with no flag for it, and its own files beside."""
    raw = unicodedata.normalize("NFD", name).encode()
    stand_in = "x" * len(raw)
    files = {stand_in: content, f"__MACOSX/._{stand_in}": "fork", ".DS_Store": "view"}
    return zipped(files).replace(stand_in.encode(), raw)


def test_material_zips(swarm):
    listing = "cd materials; find . -type f | sort > ../names"
    tasks = {f"list-{name}": task(name, listing, outputs=["names"]) for name in ["main", "far"]}
    copy = "mkdir d; cp materials/* d/"
    tasks["copy"] = task("far", copy, outputs=["./d/données 1.bin", "d/empty"])
    tasks["nothing"] = task("far", "true")
    swarm.up(team("main", "far"), tasks=tasks, limits={"max_zip_bytes": "4MiB", "max_zip_entries": 50})
    for data in [as_on_windows("Prüfung\\größe.txt", "1"), as_on_macos("Prüfung/größe.txt", "1")]:
        assert output(swarm, do(swarm, "list-main", data), "names").decode() == "./Prüfung/größe.txt\n"
    assert (
        output(swarm, do(swarm, "list-far", zipped({"検査/結果.csv": "1"})), "names").decode()
        == "./検査/結果.csv\n"
    )

    content = random.Random(1).randbytes(3 << 20)
    (swarm.dir / "in").mkdir()
    (swarm.dir / "in/données 1.bin").write_bytes(content)
    (swarm.dir / "in/empty").touch()
    run = swarm.json("task", "start", "copy", "--materials", "in")
    swarm.ctl("task", "outputs", run["id"], "-o", "out.zip")
    swarm.ctl("task", "outputs", "copy", "-o", "out")
    assert unzipped((swarm.dir / "out.zip").read_bytes()) == {"d/données 1.bin": content, "d/empty": b""}
    assert (swarm.dir / "out/d/données 1.bin").read_bytes() == content
    assert (swarm.dir / "out/d/empty").read_bytes() == b""
    for path in ["outputs", "outputs/d/données 1.bin"]:
        with swarm.http.stream("GET", f"/task-runs/{run['id']}/{path}") as left_early:
            assert "attachment" in left_early.headers["Content-Disposition"]
    curl = ["curl", "-sf", "--noproxy", "*", "-H", f"Authorization: Bearer {swarm.token}", "-X", "POST"]
    started = subprocess.check_output(
        [*curl, "-T", swarm.dir / "out.zip", f"{swarm.url}/tasks/list-far/runs"]
    )
    assert output(swarm, ended(swarm, json.loads(started)), "names").count(b"\n") == 2
    run = swarm.json("task", "start", "list-main", "--materials", "out.zip")
    assert output(swarm, run, "names").decode() == "./d/données 1.bin\n./d/empty\n"
    assert unzipped(swarm.http.get(f"/task-runs/{do(swarm, 'nothing')['id']}/outputs").content) == {}

    link = zipfile.ZipInfo("link")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    bomb = zipped({"zeros": bytes(5 << 20)})
    good = zipped({"a": "some text"}, zipfile.ZIP_STORED)
    refused = {
        **{
            zipped({"a": "1", name: "1"}): "would escape"
            for name in ["../x", "a/../../x", "..\\x", "/x", "C:\\x"]
        },
        zipped({link: "/etc/passwd"}): "is a link",
        bomb: "past the limit of 4",
        bomb.replace(struct.pack("<I", 5 << 20), struct.pack("<I", 100)): "damaged",
        zipped({str(n): "" for n in range(51)}): "past the limit of 50",
        zipped({f"{n:x}": "" for n in range(1 << 16)}, zipfile.ZIP_STORED)[
            -98:
        ]: "its 65536 entries are past",
        zipped({f"{n:0900}": "" for n in range(1500)}): "its table of contents is past",
        zipped({"a": "1", "./a": "2"}): "is there already",
        bytes(6 << 20): "past the limit of 4",
        good.replace(b"some text", b"same text"): "damaged",
        good[:-30]: "not a ZIP",
    }
    before = sorted(swarm.dir.glob("*/task-runs/*")), swarm.http.get("/task-runs").json()
    for name in ["list-main", "list-far"]:
        for data, cause in refused.items():
            response = swarm.http.post(f"/tasks/{name}/runs", content=data)
            assert response.status_code in (400, 413) and cause in response.text, (name, cause, response.text)
        with socket.create_connection(("127.0.0.1", httpx.URL(swarm.url).port)) as client:
            head = f"POST /tasks/{name}/runs HTTP/1.1\r\nHost: localhost\r\n"
            head += f"Authorization: Bearer {swarm.token}\r\n"
            client.sendall(f"{head}Content-Length: 999999\r\nExpect: 100-continue\r\n\r\n".encode())
            assert client.recv(100).startswith(b"HTTP/1.1 100")
            client.sendall(good)
    wait_for(lambda: sorted(swarm.dir.glob("*/task-runs/*")) == before[0], what="the refused folders to go")
    assert swarm.http.get("/task-runs").json() == before[1]

    seeded = random.Random(2)
    for _ in range(15):
        data = bytearray(good)
        data[seeded.randrange(len(data))] = seeded.randrange(256)
        response = swarm.http.post("/tasks/list-far/runs", content=iter([bytes(data)]))
        assert response.status_code in (202, 400, 413), response.text
        assert response.status_code != 202 or ended(swarm, response.json())["status"] == "completed"


def test_both_limits_hold_under_a_race_and_a_restart(swarm):
    names = [f"a{n}" for n in range(7)]
    swarm.up(team(*names), tasks={name: task(name, HOLD) for name in names})
    materials = zipped({"a": "1"})

    def race(wanted, **options):
        with ThreadPoolExecutor(len(wanted)) as pool:
            return list(
                pool.map(
                    lambda name: swarm.http.post(f"/tasks/{name}/runs", content=materials, **options), wanted
                )
            )

    responses = race(names * 4)
    runs = [response.json() for response in responses if response.status_code == 202]
    codes = Counter(response.json()["error"]["code"] for response in responses if response.status_code != 202)
    assert len(runs) == len({run["agent"] for run in runs}) == 5
    assert codes == {"agent_busy": 15, "running_tasks": 8}
    assert len(audit(swarm, "task.reject")) == 23
    for run in runs:
        held(swarm, run)
    for run in runs:
        swarm.http.post(f"/task-runs/{run['id']}/stop")

    runs = [start(swarm, name) for name in names[1:6]]
    releases = [held(swarm, run) for run in runs]
    kill(swarm, "a0")
    assert "a1 is busy" in swarm.ctl("task", "start", "a1", "--materials", "a1", status=1).stderr
    assert "5 agents are running Tasks" in swarm.ctl("task", "start", "a6", status=1).stderr
    releases[0]()
    assert ended(swarm, runs[0])["status"] == "completed"
    twins = race(["a6"] * 4, headers={"Idempotency-Key": "k"})
    assert len({response.json()["id"] for response in twins}) == 1

    swarm.up(
        team(*names),
        tasks={name: task(name, HOLD) for name in names},
        limits={"running_tasks": 6, "tasks_per_agent": 2},
    )
    assert sorted(response.status_code for response in race(["a1"] * 4)) == [202, 202, 409, 409]


def test_prompt_steps_ask_keep_their_model_and_survive_crashes(swarm, model):
    count = "echo ran >> ../../count"
    tasks = {
        "write": task(
            "writer", HOLD, {"prompt": "Write it", "retry": 1}, {"prompt": "Check it"}, outputs=["a", "b"]
        ),
        "think": task("writer", count, {"prompt": "Think"}, "touch a", outputs=["a"]),
        "late": task("writer", {"prompt": "Think", "timeout": "200ms"}),
        "ponder": task("writer", {"prompt": "Think", "retry": 3}),
        "unsafe": task("writer", f"{count}; {HOLD}"),
        "safe": task("writer", {"run": HOLD, "retry": 1}),
        "last": task("main", "cp materials/a a", outputs=["a"], materials_from=["think"]),
    }
    agents = team("main") | team("writer", toolsets=[{"type": "filesystem"}, {"type": "shell"}])
    rules = {"allow": ["write_file"], "deny": ["write_file:path=kept/*"]}
    swarm.up(agents, tasks=tasks, permissions=rules)
    writes = [call("write_file", path=path, content="text") for path in ["a", "../../kept/x"]]
    model.sequence(
        "writer", [error(400), calls(*writes, call("shell", cmd="cp a b")), say("written"), say("checked")]
    )
    run = start(swarm, "write")
    release = held(swarm, run)
    swarm.ctl("agent", "model", "writer", "openai/newer")
    release()
    waiting = swarm.json("task", "attach", run["id"], status=3)
    assert waiting["status"] == "waiting"
    swarm.ctl("approve", waiting["questions"][0]["id"])
    run = until(swarm, run, lambda now: now["status"] in ("completed", "failed"))
    assert (output(swarm, run, "b"), run["steps"][1]["attempts"]) == (b"text", 2)
    assert (
        "denied" in model.requests("writer")[2].results[1].text and not (swarm.dir / "writer/kept").exists()
    )
    assert [message.role for message in model.requests("writer")[-1].messages].count("user") >= 2
    conversation = swarm.http.get(f"/agents/writer/runs?thread_id={run['thread_id']}").json()["runs"]
    assert [step["result"] for step in conversation] == ["checked", "written", ""]
    assert "\nchecked\n== completed" in log(swarm, run) and not model.requests("newer")

    gate = Gate()
    model.on("newer", lambda _: say("so", gate))
    assert do(swarm, "late")["error"]["code"] == "timeout"
    run = start(swarm, "ponder")
    step = until(swarm, run, lambda now: "trace_id" in now["steps"][0])["steps"][0]
    swarm.wait(step["trace_id"], "running")
    assert swarm.json("task", "stop", run["id"])["status"] == "cancelled"
    assert swarm.run(step["trace_id"])["error"]["message"] == "stopped by admin"
    run = start(swarm, "think", then="last")
    step = until(swarm, run, lambda now: now["steps"][1]["status"] == "running")["steps"][1]
    swarm.wait(step["trace_id"], "running")
    kill(swarm, "writer")
    kill(swarm, "main")
    gate.open()
    last = swarm.json("task", "attach", run["id"])
    assert (last["task"], last["status"]) == ("last", "completed")
    assert last["earlier"][0]["steps"][1] == {**step, "status": "completed"}
    assert (swarm.dir / "writer/count").read_text() == "ran\n"

    run = start(swarm, "unsafe")
    held(swarm, run)
    kill(swarm, "writer")
    assert ended(swarm, run)["error"]["code"] == "interrupted"
    assert (swarm.dir / "writer/count").read_text() == "ran\n" * 2
    run = start(swarm, "safe")
    release = held(swarm, run)
    assert f"{run['id']}  writer  running  the Task safe" in swarm.ctl("down").stderr
    swarm.up()
    release()
    run = ended(swarm, run)
    assert (run["status"], run["steps"][0]["attempts"]) == ("completed", 2) and "interrupted" in log(
        swarm, run
    )


def test_tasks_are_created_live_and_kept_to_each_users_rights(swarm, model):
    swarm.up({name: agent(name) for name in ["main", "open", "closed"]})
    definition = {"name": "x", **task("open", "true")}
    assert swarm.http.post("/tasks", json=definition).json()["error"]["code"] == "no_workspace"
    swarm.ctl("task", "create", "mine", "-a", "open", "--run", "echo 1 > a", "-o", "a", "--timeout", "1m")
    (swarm.dir / "t.yaml").write_text("agent: closed\nsteps: [{run: echo 2 > b}]\noutputs: b\n")
    swarm.ctl("task", "create", "theirs", "--from", "t.yaml")
    for change, cause in [
        ({"outputs": ["../x"]}, "would escape"),
        ({"outputs": ["materials/x"]}, "is given"),
        ({"steps": [{"run": "a", "prompt": "b"}]}, "exactly one"),
        ({"steps": [{"run": "a", "retries": 1}]}, "retries"),
        ({"steps": [{"run": "a", "timeout": "soon"}]}, "soon"),
        ({"agent": "nobody"}, "no agent"),
        ({"materials_from": ["none"]}, "no Task"),
        ({"name": "a/b"}, "name"),
    ]:
        response = swarm.http.post("/tasks", json=definition | change)
        assert response.status_code == 400 and cause in response.text, response.text
    swarm.http.post("/tasks", json=definition | {"materials_from": ["theirs"]}).raise_for_status()
    swarm.ctl("restart", "main")
    assert [row["name"] for row in swarm.json("task", "list")["tasks"]] == ["mine", "theirs", "x"]

    def account(name, *agents):
        token = swarm.http.post("/users", json={"name": name, "agents": agents}).json()["token"]
        return {"Authorization": f"Bearer {token}"}

    roles = {
        "ann": account("ann", "main", "open"),
        "bob": account("bob", "open"),
        "eve": account("eve", "main"),
    }
    roles |= {"admin": {}, "nobody": {"Authorization": "Bearer none"}}
    do(swarm, "theirs")
    run = ended(swarm, start(swarm, "mine", headers=roles["ann"]))
    table = {  # ann, bob, eve, admin
        "GET /tasks/mine": [200, 200, 403, 200],
        "GET /tasks/theirs": [403, 403, 403, 200],
        "GET /agents/open/skills": [200, 200, 403, 200],
        "POST /tasks": [403, 403, 403, 400],
        "DELETE /tasks/none": [403, 403, 403, 404],
        "POST /tasks/mine/runs?then=theirs,none": [403, 403, 403, 404],
        "POST /tasks/mine/runs?yolo=true": [403, 403, 403, 202],
        "POST /tasks/theirs/runs": [403, 403, 403, 202],
        **{
            f"GET /task-runs/{run['id']}{path}": [200, 404, 404, 200]
            for path in ["", "/log", "/outputs", "/outputs/a"]
        },
        f"POST /task-runs/{run['id']}/stop": [200, 404, 404, 200],
        f"GET /agents/open/task-files/{run['id']}": [403, 403, 403, 200],
        "PUT /agents/open/task-files/none": [403, 403, 403, 400],
        "POST /agents/open/task-work/check": [403, 403, 403, 200],
    }
    for route, statuses in table.items():
        got = [swarm.http.request(*route.split(), headers=headers).status_code for headers in roles.values()]
        assert got == [*statuses, 401], route
    wait_for(lambda: {row["status"] for row in swarm.http.get("/task-runs").json()["runs"]} == {"completed"})
    lists = {
        name: swarm.http.get("/task-runs", headers=roles[name]).json()["runs"] for name in ["ann", "bob"]
    }
    assert [row["id"] for row in lists["ann"]] == [run["id"]] and not lists["bob"]
    assert swarm.http.get("/tasks", headers=roles["eve"]).json() == {"tasks": []}
    assert swarm.http.post("/tasks/x/runs", headers=roles["ann"]).json()["error"]["code"] == "no_materials"

    wishes = [call("start_swarm_task", name=name) for name in ["theirs", "mine"]]
    model.script("main", [calls(call("list_swarm_tasks"), *wishes), say("done")])
    chat = swarm.http.post("/invoke", json={"message": "do mine"}, headers=roles["ann"]).json()
    for question in wait_for(lambda: len(asked := swarm.run(chat["trace_id"])["questions"]) == 2 and asked):
        swarm.http.post(f"/questions/{question['id']}", json={"approve": True}, headers=roles["ann"])
    swarm.wait(chat["trace_id"], "completed")
    listed, refused, done = (result.text for result in model.requests("main")[-1].results)
    assert [row["name"] for row in json.loads(listed)] == ["mine", "x"] and "may not start" in refused
    assert json.loads(done)["outputs"] == ["a"]
    assert (audit(swarm, "task.start")[-1]["target"], audit(swarm, "task.start")[-1]["who"]) == (
        json.loads(done)["id"],
        "user:ann",
    )
    swarm.ctl("task", "remove", "x")
    assert swarm.http.get("/tasks/x").status_code == 404
