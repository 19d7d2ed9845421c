description: Has tools that keep a tally of their own runs.
tools:
  - {name: work, type: custom, module: tools.py}
  - {name: deploy, type: custom, module: tools.py}
  - {name: look, type: custom, module: tools.py}
  - write
  - glob
  - remember
  - recall
  - search_memory
  - add_schedule
  - list_schedules
  - read_chat
subagents: [worker]
require_approval: [deploy]
compact: {threshold: 0.12, target: 0.05, keep_recent_turns: 2}
