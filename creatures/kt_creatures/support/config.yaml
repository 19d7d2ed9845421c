# Use it as the `base_config` of a creature that has `knowledge`.
name: support
description: Answers questions from a team's documents, with its sources.
system_prompt_file: prompts/system.md
knowledge_only: true
# Strangers write to it, so it has only `search_knowledge`, which comes with `knowledge`.
tools: []
max_iterations: 8
