"""How soon the dashboard shows 100,000 runs and a tree of 1,000 nodes, and what an open page costs."""

import statistics

from tests.bench import Figure
from tests.bench.rig import cpu_ms, load, mock_model
from tests.support.browser import Visitor, chromium
from tests.support.swarm import RELEASE_BIN, Swarm, agent, wait_for

RUNS, NODES, IDLE_S = 100_000, 1000, 10

# Sets `shownAt` once a frame with that many elements has been drawn.
WATCH = """window.watchFor = (selector, count) => {
    window.shownAt = 0;
    const look = () => document.querySelectorAll(selector).length >= count
        ? setTimeout(() => (window.shownAt = performance.now()))
        : requestAnimationFrame(look);
    requestAnimationFrame(look);
};
if (sessionStorage.wanted) watchFor(...JSON.parse(sessionStorage.wanted));"""


def shown_at(page):
    return wait_for(lambda: page.wait_for_timeout(200) or page.evaluate("shownAt"), 60, "the page")


def followed_ms(visitor, address, wanted):
    """From following a link within the dashboard."""
    visitor.go("/inbox")
    visitor.page.get_by_text("Nothing is waiting").wait_for()
    follow = "([hash, wanted]) => (watchFor(...wanted), (location.hash = hash), performance.now())"
    began = visitor.page.evaluate(follow, [f"#{address}", wanted])
    return shown_at(visitor.page) - began


def loaded_ms(visitor, address, wanted):
    """From the start of loading the page at that address."""
    visitor.go(address)
    visitor.page.evaluate("(wanted) => (sessionStorage.wanted = JSON.stringify(wanted))", wanted)
    visitor.page.reload()
    return shown_at(visitor.page)


def figures(swarm, visitor, tree):
    for what, address, wanted in [
        ("list of 100,000 runs", "/runs", [".row-link", 50]),
        ("search for the oldest of 100,000 runs", "/runs?q=needle", [".row-link", 1]),
        ("tree of 1,000 nodes", f"/runs/{tree['trace_id']}", ["[role=treeitem]", NODES]),
    ]:
        for how, timed in [("from a link", followed_ms), ("with the page's loading", loaded_ms)]:
            ms = statistics.median(timed(visitor, address, wanted) for _ in range(5))
            yield Figure(f"dashboard: {what}, {how}", ms, "ms", at_most=500)

    visitor.go("/")
    visitor.page.wait_for_timeout(2000)
    pids, requests = [swarm.pid(name) for name in ("lead", "middle", "leaf")], []
    visitor.page.on("request", lambda request: requests.append(request))
    before = cpu_ms(pids)
    visitor.page.wait_for_timeout(IDLE_S * 1000)
    yield Figure(
        f"dashboard: requests of an open page in {IDLE_S} idle seconds", len(requests), "", at_most=0
    )
    yield Figure("dashboard: the three daemons' CPU meanwhile", cpu_ms(pids) - before, "ms")


def measure(scratch):
    with mock_model() as env, chromium() as browser:
        swarm = Swarm(scratch, "process", env, RELEASE_BIN)
        try:
            lead, middle = (
                agent("lead", collaborators=["middle", "leaf"]),
                agent("middle", collaborators=["lead", "leaf"]),
            )
            swarm.up({"lead": lead, "middle": middle, "leaf": agent("leaf")})
            swarm.invoke("needle")
            made = 0
            while made < RUNS:
                made += load(
                    f"{swarm.url}/invoke", {"message": "note #"}, ['"completed"'], 64, 1, swarm.token
                )["requests"]
            tree = swarm.invoke(f"fanout {','.join(['middle'] * 50)} fanout {','.join(['leaf'] * 8)} hello")
            visitor = Visitor(browser, swarm)
            visitor.context.add_init_script(WATCH)
            visitor.sign_in()
            yield from figures(swarm, visitor, tree)
            assert not visitor.problems, visitor.problems
        finally:
            swarm.close()
