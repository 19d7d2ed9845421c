# The creature is named after this folder. It uses the model `default`, unless `llm:` names another.
description: Say here what this creature is for.
system_prompt_file: prompts/system.md

tools:
  - read
  - write
  - ask_user
  - {name: count_words, module: tools.py}

# A person must agree before these run:
# require_approval: [write]
