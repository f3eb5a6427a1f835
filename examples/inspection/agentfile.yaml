# Four narrow agents review an anomaly that an optical inspection has found. Each does one Task, and passes on
# nothing but files. It needs no key: the planner plays replies.yaml, unless you add --model auto to `up`.
#
#   swarmctl up
#   swarmctl task start analyse match plan review --materials materials     # a folder, or a ZIP of it
#   swarmctl task outputs review -o out                                     # out/review-packet.md
name: inspection

agents:
  main:
    model: scripted/replies.yaml
    description: Dispatches the Task that a user asks for
    instruction: Find the Task that the user asks for, and start it. Do none of the work yourself.

  evidence-analyst:
    model: scripted/replies.yaml
    description: Analyses inspection results
    instruction: You analyse inspection results. You do not recommend or approve anything.
    skills: [./skills/defect-history]

  procedure-specialist:
    model: scripted/replies.yaml
    description: Finds the procedure that applies
    instruction: You find the standard operating procedure for a defect.
    skills: [./skills/sop-search]

  planner:
    model: scripted/replies.yaml
    description: Recommends the next steps
    instruction: You recommend next steps, drawn from the procedure alone. A quality engineer decides.
    skills: [./skills/context-assembly]
    workspace: private
    toolsets:
      - type: filesystem
        tools: [read_file, write_file]
    permissions:
      allow: ["write_file:path=recommended-steps.md"]

  coordinator:
    model: scripted/replies.yaml
    description: Assembles the result for review
    instruction: You assemble the review packet, and say what is missing from it.
    skills: [./skills/report-writing]

tasks:
  analyse:
    agent: evidence-analyst
    description: Find the main defect in an inspection's results
    steps:
      - run: sh skills/defect-history/analyse.sh materials/aoi-results.csv > defect-analysis.md
        timeout: 1m
    outputs: [defect-analysis.md]

  match:
    agent: procedure-specialist
    description: Find the procedure for that defect
    materials_from: [analyse]
    steps:
      - run: sh skills/sop-search/search.sh materials/defect-analysis.md > sop-match.md
    outputs: [sop-match.md]

  plan:
    agent: planner
    description: Recommend what to do next
    materials_from: [analyse, match]
    steps:
      - run: sh skills/context-assembly/assemble.sh materials > context.md
      - prompt: Read context.md, and write recommended-steps.md with at most five numbered steps.
        retry: 1
        timeout: 5m
    outputs: [recommended-steps.md]

  review:
    agent: coordinator
    description: Assemble the packet that a quality engineer reviews
    materials_from: [analyse, match, plan]
    steps:
      - run: sh skills/report-writing/packet.sh materials > review-packet.md
    outputs: [review-packet.md]
