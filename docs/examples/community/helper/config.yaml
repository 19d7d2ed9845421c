base_config: "@builtin/support"
description: Answers questions from the community's documents.
system_prompt_file: prompt.md  # added to the prompt of the base
knowledge:
  # If they are published, add `url: "https://docs.example.com/{stem}"` to make its sources links.
  - path: ../documents
