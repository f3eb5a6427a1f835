"""Indexing 10,000 documents and searching them by keywords."""

import itertools
import json
import random
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from tests.bench import Figure
from tests.bench.rig import mock_model
from tests.support.swarm import RELEASE_BIN, Swarm, agent

SMALL, LARGE, WORDS_EACH, QUERIES = 2_500, 10_000, 300, 60
VOCABULARY = [f"w{n}x" for n in range(30_000)]
ZIPF = list(itertools.accumulate(1 / (rank + 30) for rank in range(len(VOCABULARY))))


def words(rng, count):
    return " ".join(rng.choices(VOCABULARY, cum_weights=ZIPF, k=count))


def plant(folder, documents):
    rng = random.Random(1)
    for n in range(documents):
        path = folder / f"{n // 100}/{n}.md"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"needle{n} " * 6 + words(rng, WORDS_EACH))


def timed_ms(action):
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1000


def search_ms(swarm, n, more=""):
    def search():
        result = swarm.invoke(f"tool library {json.dumps({'query': f'needle{n} {more}'})}")["result"]
        assert f"/{n}.md" in result, result

    return timed_ms(search)


def index(swarm, documents):
    """Gives the time from a new source to its first answer, and the slowest /health meanwhile."""
    name = f"docs{documents}"
    plant(swarm.dir / name, documents)
    swarm.write(
        {"root": agent("root", rag=["library"])},
        rag={
            "library": {
                "docs": [name],
                "strategies": [{"type": "bm25", "chunking": {"overlap": 75 + (documents == LARGE)}}],
            }
        },
    )

    def up_and_search():
        swarm.ctl("up", "--runtime", "process", "--port", "0")
        search_ms(swarm, 7)

    health = []
    with ThreadPoolExecutor(1) as pool:
        indexing = pool.submit(timed_ms, up_and_search)
        while not indexing.done():
            health.append(timed_ms(lambda: swarm.http.get("/health").raise_for_status()))
            time.sleep(0.005)
    return indexing.result(), max(health)


def measure(scratch):
    with mock_model() as env:
        swarm = Swarm(scratch, "process", env, RELEASE_BIN)
        try:
            swarm.up({"root": agent("root", rag=["library"])}, rag={"library": {"docs": ["."]}})
            small, _ = index(swarm, SMALL)
            large, health = index(swarm, LARGE)
            yield Figure("indexing 10,000 documents", large, "ms", 4 * small, "4 x 2,500", at_most=1.3)
            yield Figure("the slowest /health meanwhile", health, "ms", at_most=50)
            rng = random.Random(2)
            common = (" ".join(rng.choices(VOCABULARY[:300], k=4)) for _ in range(QUERIES))
            times = [search_ms(swarm, rng.randrange(LARGE), more) for more in common]
            yield Figure("a run with one BM25 query of them", statistics.median(times), "ms", at_most=20)
            time.sleep(1.1)
            yield Figure("the same after a pause, with a check of every file", search_ms(swarm, 9), "ms")
        finally:
            swarm.close()
