name: assistant
description: A general assistant for chats, with files and the web. It has no shell.
system_prompt_file: prompts/system.md
tools: [read, write, edit, glob, grep, web_fetch, web_search, ask_user, send_file, react]
