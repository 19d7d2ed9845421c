description: Looks into alerts, and asks before it changes anything.
system_prompt_file: prompt.md
tools: [glob, read]
folders: [../runbooks]
max_iterations: 20

mcp_servers:
  - name: ops
    # It needs the `mcp` package, which kt-gateway's environment has. Where that is not activated,
    # as under systemd, give the full path of its python.
    command: python
    args: [sample_ops.py]
    expose: direct
    # Named one by one, so that a tool which the server gains later is not offered ungated.
    tools: [get_health, get_logs, get_deploys, roll_back, restart]

require_approval: [ops.roll_back, ops.restart]
