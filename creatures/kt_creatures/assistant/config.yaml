name: assistant
description: A general assistant for chats. It has no shell.
system_prompt_file: prompts/system.md
