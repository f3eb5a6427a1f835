"""What a model is told of output that is long, or drawn for a terminal."""

import re
import subprocess
import sys

from tests.support.model_server import call
from tests.support.swarm import KEY, agent, wait_for
from tests.support.tasks import do, log, task
from tests.support.tool_calls import shell, use
from tests.support.tool_use import assert_failed, tool_user, web_site
from tests.support.tool_use import use as use_all

SHELL = {"type": "shell"}
BAR = (
    r"for n in $(seq 6000); do printf '\r\033[32m%s of 6000\033[0m\033[K' $n; done; printf '\nverdict: ok\n'"
)
LAST_FRAME = "6000 of 6000\nverdict: ok\n"


def test_a_progress_bar_leaves_its_last_frame(any_swarm, model):
    script = {"type": "script", "shell": {"build": {"cmd": "bash bar.sh"}}}
    any_swarm.up({"dev": agent("dev", toolsets=[SHELL, script])})
    (any_swarm.dir / "bar.sh").write_text(BAR)
    assert shell(any_swarm, model, BAR) == use(any_swarm, model, "build") == LAST_FRAME


def test_a_running_job_shows_its_latest_frame(swarm, model):
    swarm.up({"dev": agent("dev", toolsets=[SHELL])})
    job = re.match(r"job_\w+", use(swarm, model, "run_background_job", cmd=f"{BAR}; sleep 300"))[0]
    wait_for(lambda: use(swarm, model, "view_background_job", job_id=job).partition("\n")[2] == LAST_FRAME)


def test_a_failing_test_run_keeps_its_start_and_its_verdict(swarm, model):
    swarm.up({"dev": agent("dev", toolsets=[SHELL])})
    (swarm.dir / "test_rows.py").write_text(
        "def test_rows():\n    print('a row\\n' * 45000)\n    assert 1 == 2\n"
    )
    command = [sys.executable, "-m", "pytest", "--color=yes", "--disable-plugin-autoload", "test_rows.py"]
    printed = subprocess.run(command, cwd=swarm.dir, capture_output=True).stdout
    assert b"\x1b[" in printed and len(printed) > 255_000
    (swarm.dir / "printed").write_bytes(printed)
    result = shell(swarm, model, "cat printed; exit 1")
    assert re.match(r"Error: exit status 1\n=+ test session starts", result)
    assert re.search(r"FAILED test_rows.py::test_rows - assert 1 == 2\n=+ 1 failed in \S+ =+\n$", result)
    assert "\x1b" not in result and "bytes are missing here" in result and len(result.encode()) <= 100 * 1024


def test_a_secret_is_hidden_when_colour_splits_it(swarm, model):
    swarm.up({"dev": agent("dev", toolsets=[SHELL])})
    (swarm.dir / "found").write_text(f"{KEY[:8]}\x1b[01;31m\x1b[K{KEY[8:14]}\x1b[m\x1b[K{KEY[14:]}\n")
    assert shell(swarm, model, "cat found") == "[REDACTED]\n"


def test_a_secret_is_hidden_where_the_end_of_a_long_result_has_a_cut(swarm, model):
    swarm.up({"dev": agent("dev", toolsets=[SHELL], limits={"max_tool_result_bytes": 2048})})
    (swarm.dir / "found").write_text(f"{'.' * 9000}{KEY[:-2]}…")
    assert shell(swarm, model, "cat found").endswith(".[REDACTED]…")


def test_the_error_of_an_api_keeps_its_end(swarm, model):
    with web_site() as site:
        site.pages["/rows"] = 500, {}, "Traceback\n" + "  a frame\n" * 900 + "KeyError: 'id'"
        api = {"type": "api", "api_config": {"name": "rows", "endpoint": f"{site.url}/rows"}}
        swarm.up({"root": tool_user("root", api)})
        (result,) = use_all(swarm, model, "root", call("rows"))
    assert_failed(result, "HTTP 500: Traceback")
    assert "left out here" in result.text and result.text.endswith("KeyError: 'id'")


def test_a_hook_is_heard_to_its_end(swarm, model):
    hook = {"type": "command", "command": f"seq 9000; {BAR}; exit 2"}
    swarm.up(
        {"dev": agent("dev", toolsets=[SHELL], hooks={"pre_tool_use": [{"matcher": "*", "hooks": [hook]}]})}
    )
    result = shell(swarm, model, "true")
    assert ": 1\n2\n" in result and "left out here" in result and f"\n9000\n{LAST_FRAME.strip()}" in result


def test_a_tasks_log_is_plain_text(swarm):
    coloured = f"{KEY[:8]}\\033[1m{KEY[8:]}"
    (swarm.dir / "bar.sh").write_text(f"{BAR}; printf '{coloured}'")
    steps = task("dev", f"bash {swarm.dir}/bar.sh")
    swarm.up({"dev": agent("dev", toolsets=[SHELL], workspace=".")}, tasks={"build": steps})
    assert f"\n{LAST_FRAME}[REDACTED]\n" in log(swarm, do(swarm, "build"))


def test_a_reply_that_is_too_large_to_read_says_so(swarm, model):
    with web_site() as site:
        site.pages["/rows"] = 200, {"Content-Type": "text/plain"}, "a row\n" * 200_000
        api = {"type": "api", "api_config": {"name": "rows", "endpoint": f"{site.url}/rows"}}
        swarm.up({"root": tool_user("root", api, {"type": "fetch", "allow_private_ips": ["127.0.0.1"]})})
        fetch = call("fetch", urls=[f"{site.url}/rows"], format="text")
        for result in use_all(swarm, model, "root", call("rows"), fetch):
            assert result.text.endswith("is larger than 1 MiB; only that much was read]")
