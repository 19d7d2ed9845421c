description: Has a tool for each thing that the tests need one to do.
tools:
  - {name: work, type: custom, module: tools.py}
  - {name: whoami, type: custom, module: tools.py}
  - {name: report, type: custom, module: tools.py}
