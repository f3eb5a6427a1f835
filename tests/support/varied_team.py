"""A team whose specs have most of the keys that a spec can have."""

from tests.support.swarm import agent


def team_with_most_settings(**hook_keys):
    hook = {"type": "command", "command": "true", "timeout": 5, **hook_keys}
    root = agent(
        "root",
        sub_agents=["writer"],
        handoffs=["writer"],
        toolsets=[
            {"type": "think", "instruction": "Think."},
            {"type": "todo", "shared": True},
            {"type": "shell", "env": {"A": "b"}, "tools": ["shell"]},
            {"type": "script", "shell": {"hello": {"cmd": "true", "description": "Does nothing"}}},
            {"type": "model_picker", "models": ["openai/writer"]},
        ],
        tools=["sub_agent", "scheduler"],
        permissions={"allow": ["*"], "deny": ["shell:cmd=rm*"]},
        hooks={"pre_tool_use": [{"matcher": "think", "hooks": [hook]}], "session_end": [hook]},
        fallback={"models": ["openai/writer"], "retries": 1, "cooldown": "1s"},
        price={"input": 1, "output": 2},
        limits={"max_cost": 5, "timeout": "20s", "max_cost_per_day": 50, "max_repeats": 3},
        governance={"rate_limit": "100000_rpm"},
        execution={"thinking": {"min_input_length": 1}},
        commands={"hi": {"instruction": "Say hi.", "description": "Greets"}},
        welcome_message="Hello.",
        num_history_items=10,
        add_date=True,
        triggers=[
            {"type": "schedule", "cron": "0 0 29 2 *", "timezone": "Europe/Paris"},
            {"type": "webhook", "endpoint": "/hook"},
        ],
    )
    return {"root": root, "writer": agent("writer", toolsets=[{"type": "todo", "shared": True}])}
