"""A Temporal workflow whose activity runs an agent once, however often the activity is retried."""

import os
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.exceptions import ApplicationError

with workflow.unsafe.imports_passed_through():
    import httpx


@activity.defn
async def invoke_agent(message: str) -> str:
    info = activity.info()
    headers = {
        "Authorization": f"Bearer {os.environ['SWARM_TOKEN']}",
        "Idempotency-Key": f"{info.workflow_run_id}/{info.activity_id}",  # the same on every attempt
    }
    async with httpx.AsyncClient(base_url=os.environ["SWARM_URL"], timeout=None) as http:
        response = await http.post("/invoke", json={"message": message}, headers=headers)
    run = response.raise_for_status().json()
    if run["status"] == "waiting":
        raise ApplicationError("the run waits for a person")  # the next attempt looks again
    if run["status"] != "completed":
        raise ApplicationError(run["error"]["message"], non_retryable=True)
    return run["result"]


@workflow.defn
class AskSwarm:
    @workflow.run
    async def run(self, message: str) -> str:
        return await workflow.execute_activity(
            invoke_agent, message, start_to_close_timeout=timedelta(hours=1)
        )
