name: coder
description: Reads, changes and runs code in its workspace.
system_prompt_file: prompts/system.md
max_iterations: 200
tools:
  [read, write, edit, multi_edit, glob, grep, tree, json_read, json_write, notebook_read,
   notebook_edit, bash, python, web_fetch, web_search, scratchpad, info, ask_user, send_file,
   query_table, stop_task]
subagents: [explore, plan, worker, critic]
plugins: [context_files]
