# The built-in assistant has the tools: notes, search, reminders, files and the web.
base_config: "@builtin/assistant"
description: A personal assistant, with reminders and a memory.
system_prompt_file: prompt.md  # it follows the built-in prompt
