description: Answers questions from the community's documents.
system_prompt_file: prompt.md
# Strangers write to it, so it can only read, and only this folder.
tools: [glob, grep, read]
folders: [../documents]
max_iterations: 12
