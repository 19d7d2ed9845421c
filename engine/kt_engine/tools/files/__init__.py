"""The file tools. Each name here is a `Factory`, and `scope` decides what they may reach."""

from kt_engine.tools.files.editing import edit, multi_edit, write
from kt_engine.tools.files.json_files import json_read, json_write, notebook_edit, notebook_read
from kt_engine.tools.files.querying import query_table
from kt_engine.tools.files.reading import read, send_file
from kt_engine.tools.files.searching import glob, grep, tree

__all__ = [
    "edit",
    "glob",
    "grep",
    "json_read",
    "json_write",
    "multi_edit",
    "notebook_edit",
    "notebook_read",
    "query_table",
    "read",
    "send_file",
    "tree",
    "write",
]
