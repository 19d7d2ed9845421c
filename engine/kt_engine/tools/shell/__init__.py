"""`bash` and `python`: the tools that run the model's code."""

from kt_engine.tools.shell.tools import bash, python

__all__ = ["bash", "python"]
