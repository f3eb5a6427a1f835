# What each agent says when its model is `scripted/replies.yaml`, whatever it is asked.
main:
  - calls: [{name: list_swarm_tasks, arguments: {}}]
  - The Tasks are analyse, match, plan and review. Start one with swarmctl task start NAME.

evidence-analyst: [My work is the Task analyse.]
procedure-specialist: [My work is the Task match.]
coordinator: [My work is the Task review.]

planner:
  - calls: [{name: read_file, arguments: {path: context.md}}]
  - calls:
      - name: write_file
        arguments:
          path: recommended-steps.md
          content: |
            ## Recommended steps

            These steps come from a script, and suit only the sample materials.

            1. Hold the boards that have a solder bridge at U3.
            2. Clean the stencil, and inspect its apertures at U3.
            3. Print five boards, and measure their paste before the line goes on.
  - I have written recommended-steps.md.
