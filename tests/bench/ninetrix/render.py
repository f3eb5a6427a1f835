"""Run by Ninetrix's own Python: writes each agent's server, NAME.py, beside the agentfile given."""

import sys
from pathlib import Path

from agentfile.commands.build import _render_templates
from agentfile.core.models import AgentFile

path = Path(sys.argv[1])
team = AgentFile.from_path(path)
for name, agent in team.agents.items():
    _render_templates(agent, team, path.parent, str(path))
    (path.parent / "entrypoint.py").rename(path.parent / f"{name}.py")
