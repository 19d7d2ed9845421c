"""Packages, repositories, indexes and wheels to install from."""

import subprocess
import zipfile
from pathlib import Path

import yaml

from kt_engine.loader.locate import locate
from kt_engine.packages import get_package


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else yaml.safe_dump(content))
    return folder


def pack(folder, version="1.0", **manifest):
    """The package `desk`, whose creature `clerk` says its version."""
    creatures = [{"name": "clerk", "path": "creatures/front", "description": "Greets."}]
    files = {
        "kohaku.yaml": {"name": "desk", "version": version, "creatures": creatures, **manifest},
        "creatures/front/config.yaml": {"system_prompt_file": "prompt.md"},
        "creatures/front/prompt.md": f"Version {version}",
    }
    return write(folder, files)


def git(folder, *arguments):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    command = ["git", *identity, "-C", folder, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def release(folder, version):
    """Commit and tag a version of `desk`, and return the commit."""
    git(pack(folder, version), "init", "-b", "main")
    git(folder, "add", ".")
    git(folder, "commit", "-m", version)
    git(folder, "tag", "-a", "-m", version, f"v{version}")
    return git(folder, "rev-parse", "HEAD")


def index(folder, repo, *versions, **listing):
    listed = {"name": "desk", "repo": str(repo), "versions": list(versions), **listing}
    write(folder, {"registry.yaml": {"schema_version": 1, "packages": [listed]}})
    return str(folder / "registry.yaml")


def offline_pip(folder):
    """Variables with which pip knows only `desk-helper`, and installs it into `folder/site`."""
    (folder / "wheels").mkdir()
    info = "desk_helper-1.0.dist-info"
    with zipfile.ZipFile(folder / "wheels/desk_helper-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("desk_helper.py", "")
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: desk-helper\nVersion: 1.0")
        wheel.writestr(
            f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any"
        )
        wheel.writestr(f"{info}/RECORD", "")
    return {
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(folder / "wheels"),
        "PIP_TARGET": str(folder / "site"),
    }


def never(requirements):
    return False


def version():
    """Of `desk`, whose files must all agree on it."""
    prompt = locate("@desk/clerk", Path.cwd()).with_name("prompt.md").read_text()
    assert prompt == f"Version {get_package('desk').manifest.version}"
    return prompt.split()[1]
