description: Reports on a repository's commits. One member drafts, and the other checks.
creatures:
  # The first member hears the request. Its answer goes along the wire, and not to the chat.
  - name: reporter
    system_prompt_file: reporter.md
    tools:
      - {name: list_commits, module: git_tools.py}
      - {name: show_commit, module: git_tools.py, max_output: 12000}
    output_wiring:
      - {to: editor, prompt: "The reporter's draft:\n\n{content}"}
  # It has no wire, so its answer is the team's.
  - name: editor
    system_prompt_file: editor.md
    tools:
      - {name: show_commit, module: git_tools.py, max_output: 12000}
