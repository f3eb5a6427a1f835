# A maintainer that installs packages and pushes to GitHub with a token that it never holds, and a reviewer with no network.
#
#   export GITHUB_TOKEN=...
#   swarmctl run -f path/to/agentfile.yaml "Fix the failing test, and push a branch"   # in a repository
#   swarmctl network -f path/to/agentfile.yaml                                         # the hosts that tools tried
name: maintainer

network:
  allow: [packages, "*.githubusercontent.com"]
  otherwise: ask
  credentials:
    GITHUB_TOKEN: [github.com, api.github.com]

agents:
  root:
    model: auto
    instruction: Make the change, run the tests, have the reviewer read it, and push it to a new branch.
    toolsets: [{type: shell}, {type: filesystem}]
    sub_agents: [reviewer]
    ports: [3000]

  reviewer:
    model: auto
    description: Reads a change, and names its faults
    instruction: Read the uncommitted change, and name each fault in one line.
    toolsets: [{type: shell}]
    network: none
