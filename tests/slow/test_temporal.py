"""The recipe in examples/temporal, on Temporal's own dev server."""

import asyncio
import os
import signal

from temporalio.testing import WorkflowEnvironment
from temporalio.worker import Worker

from examples.temporal.ask_swarm import AskSwarm, invoke_agent
from tests.support.conda import conda_program
from tests.support.model_server import Gate, say
from tests.support.teams import shell, shell_agent


def test_a_retried_activity_runs_the_agent_once(swarm, model, monkeypatch):
    gate = Gate()
    model.script("solo", [shell("echo one >> sent"), say(gate, "done")])
    swarm.up({"solo": shell_agent("solo")})
    monkeypatch.setenv("SWARM_URL", swarm.url)
    monkeypatch.setenv("SWARM_TOKEN", swarm.token)
    server = str(conda_program("temporalio-cli", "temporal"))

    async def run_workflow():
        async with (
            await WorkflowEnvironment.start_local(dev_server_existing_path=server) as temporal,
            Worker(temporal.client, task_queue="q", workflows=[AskSwarm], activities=[invoke_agent]),
        ):
            handle = await temporal.client.start_workflow(AskSwarm.run, "go", id="w", task_queue="q")
            await asyncio.to_thread(gate.wait_reached)
            os.kill(swarm.pid("solo"), signal.SIGKILL)  # the first attempt loses its connection
            gate.open()
            result = await handle.result()
            events = (await handle.fetch_history()).events
            return result, max(event.activity_task_started_event_attributes.attempt for event in events)

    assert asyncio.run(run_workflow()) == ("done", 2)
    assert len(swarm.http.get("/runs").json()["runs"]) == 1
    assert (swarm.dir / "sent").read_text() == "one\n"
