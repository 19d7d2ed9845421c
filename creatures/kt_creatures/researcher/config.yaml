name: researcher
description: Looks into a question on the web, and reports what it found with its sources.
system_prompt_file: prompts/system.md
max_iterations: 100
tools: [
  web_search, web_fetch, read, write, glob, grep, scratchpad, search_memory, ask_user, send_file,
  query_table, stop_task,
]
subagents: [research, critic, summarize]
