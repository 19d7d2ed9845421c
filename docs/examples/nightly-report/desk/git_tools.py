"""Reads the repository that .env names. The model chooses no path and no option of git's."""

import os
import re
import subprocess
from pathlib import Path
from typing import Annotated

import kt_engine as kt

# At import, so that `kt-gateway check` finds the mistake, and not the first night's run.
REPOSITORY = Path(os.environ.get("REPOSITORY", "")).expanduser()
BRANCH = os.environ.get("BRANCH") or "origin/main"
if not (REPOSITORY.is_absolute() and (REPOSITORY / ".git").exists()):
    raise ValueError("set REPOSITORY in .env to the full path of a git clone")


def git(*arguments: str) -> str:
    done = subprocess.run(
        ["git", "-C", REPOSITORY, *arguments],
        env=os.environ | {"GIT_TERMINAL_PROMPT": "0"},
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=120,
    )
    if done.returncode:
        raise kt.ToolError(f"git {arguments[0]} failed: {done.stderr.strip()}")
    return done.stdout.strip()


@kt.tool(repeatable=True)
def list_commits(hours: Annotated[int, "How far back to look"] = 24) -> str:
    """Fetch the branch, and list its recent commits, the latest first."""
    git("fetch", "--all", "--quiet")
    # By first parent, a merged branch counts on the day that it landed, however old it is.
    options = ("--first-parent", f"--since={hours} hours ago", "--format=%h %an: %s", "--shortstat")
    return git("log", *options, BRANCH, "--") or "There are none."


@kt.tool(read_only=True, repeatable=True)
def show_commit(id: Annotated[str, "As list_commits gave it"]) -> str:
    """Show a commit's message and diff."""
    if not re.fullmatch(r"[0-9a-f]{4,64}", id):
        raise kt.ToolError("Give a commit's id, in hexadecimal.")
    return git("show", "--first-parent", "--stat", "--patch", id, "--")
