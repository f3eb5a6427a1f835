"""The real work in a soak, which three agents of its own do."""

from tests.support.events import events_of, flatten, texts

LEVELS = ["planner", "manager", "worker"]
KEPT_SECONDS = 60


class LongWork:
    def __init__(self, work):
        self.work, self.pruned = work, []
        self.weights = {self.long_jobs: 0.15, self.long_threads: 0.1, self.chats: 0.1, self.prunes: 0.1}

    def long_jobs(self, swarm, chance):
        """Followed live, then replayed and traced."""
        job = self.work.job(chance.randint(100, 300), LEVELS[1:])
        events = list(swarm.stream(job.message, agent=LEVELS[0]))
        run = events[-1]["run"]
        job.check(run)
        assert job.summaries
        assert texts(events_of(swarm, run["trace_id"])) == texts(events)
        assert [
            node["agent"] for node in flatten(swarm.http.get(f"/traces/{run['trace_id']}").json())
        ] == LEVELS

    def long_threads(self, swarm, chance):
        thread = f"thread-{chance.getrandbits(64)}"
        for _ in range(5):
            job = self.work.job(chance.randint(5, 30))
            job.check(swarm.invoke(job.message, agent="worker", thread_id=thread))

    def chats(self, swarm, chance):
        """Long enough to outgrow the window."""
        messages = []
        for _ in range(30):
            messages.append({"role": "user", "content": self.work.corpus.take(5000, 20_000).text})
            reply = swarm.http.post("/v1/chat/completions", json={"model": "worker", "messages": messages})
            assert reply.status_code == 200, reply.text
            messages.append(
                {"role": "assistant", "content": reply.json()["choices"][0]["message"]["content"]}
            )

    def prunes(self, swarm, chance):
        reply = swarm.http.post("/prune", json={"older_than_s": KEPT_SECONDS})
        assert reply.status_code == 200, reply.text
        self.pruned.append(reply.json()["runs"])
