name: assistant
description: A general assistant for chats, with files, the web, memory, chat history and reminders. It has no shell.
system_prompt_file: prompts/system.md
tools: [
  read, write, edit, glob, grep, query_table, web_fetch, web_search, ask_user, send_file, react,
  search_memory, remember, recall, forget, add_schedule, list_schedules, delete_schedule,
  read_chat, post_message, generate_image,
]
