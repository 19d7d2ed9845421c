name: analyst
description: Answers questions about the tables that people send, and draws charts.
system_prompt_file: prompts/system.md
tools:
  - name: python
    requires: [pandas, matplotlib]
    env:
      - MPLBACKEND: Agg  # There is no screen.
      - MPLCONFIGDIR: .matplotlib  # In the workspace, its list of fonts outlasts a call.
      - OPENBLAS_NUM_THREADS: "1"  # A thread for each core would use up the sandbox's limits.
  - query_table
  - read
  - glob
  - send_file
  - ask_user
  - stop_task
