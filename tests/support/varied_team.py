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


def start_agent_with_most_toolsets(swarm, model):
    """Its addresses all lead to `model`, and its servers exit at once, so some toolsets have no tools."""
    (swarm.dir / "docs").mkdir()
    (swarm.dir / "docs/cats.md").write_text("Cats purr.")
    (swarm.dir / ".gitignore").write_text("*.log")
    env, headers = {"env": {"A": 1, "EMPTY": None}}, {"headers": {"X-Count": 1}}
    arguments = {"args": {"who": {"type": "string"}}, "required": ["who"]}
    toolsets = [
        {"type": "filesystem", "ignore_vcs": False, "post_edit": [{"path": "*.c", "cmd": "true"}]},
        {"type": "shell", "tools": ["shell"], "toon": "shell", **env},
        {
            "type": "script",
            "shell": {"hello": {"cmd": "true", "working_dir": ".", **arguments, **env}},
            **env,
        },
        {"type": "mcp", "name": "own", "command": "true", "args": ["a", 1]},
        {
            "type": "mcp",
            "remote": {"url": f"{model.url}/mcp", "transport_type": "sse", **headers},
            "defer": True,
        },
        {"type": "lsp", "command": "true", "file_types": [".c"], **env},
        {"type": "think", "instruction": "Think.", "model": "openai/writer", "defer": ["think"]},
        {"type": "todo", "shared": True},
        {"type": "memory", "path": "notes.db"},
        {"type": "tasks", "path": "list.json"},
        {"type": "fetch", "timeout": 5, "allow_private_ips": ["127.0.0.1"]},
        {
            "type": "api",
            "api_config": {"name": "ask", "endpoint": f"{model.url}/api", **arguments, **headers},
        },
        {"type": "openapi", "url": f"{model.url}/openapi.json", "base_url": model.url, **headers},
        {"type": "a2a", "name": "far", "url": f"{model.url}/a2a", **headers},
        {"type": "model_picker", "models": ["openai/writer"]},
    ]
    secured = {"name": "secured", "source": f"openapi://{model.url}/openapi.json"}
    secured["auth"] = {"type": "basic", "username": "ada", "password": "a-long-password"}
    results = {
        "deduplicate": False,
        "fusion": {"strategy": "weighted", "weights": {"bm25": 1}},
        "reranking": {"model": "openai/writer", "top_k": 3},
    }
    strategies = [{"type": "bm25"}, {"type": "chunked-embeddings", "threshold": 0.5}]
    rag = {"notes": {"docs": ["docs"], "strategies": strategies, "results": results}}
    root = agent(
        "root", toolsets=toolsets, tools=["scheduler", secured], rag=["notes"], permissions={"allow": ["*"]}
    )
    swarm.up({"root": root}, rag=rag, timezone="Europe/Paris")
