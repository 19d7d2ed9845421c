"""What can be checked of deploy/ with no Docker, systemd or launchd."""

import asyncio
import json
import os
import plistlib
import re
import shlex
import sys
from pathlib import Path

import pytest
import typer.main
import yaml
from typer.testing import CliRunner

from kt_gateway.cli import app
from kt_gateway.config.load import load_config
from kt_gateway.config.schema import Turns
from tests.end_to_end.process import Process, write_config
from tests.waiting import until

ROOT = Path(__file__).parent.parent
DEPLOY = ROOT / "deploy"
DOCKERFILE = (DEPLOY / "Dockerfile").read_text()
UNIT = (DEPLOY / "kt-gateway.service").read_text()
AGENT = plistlib.loads((DEPLOY / "kt-gateway.plist").read_bytes())
STACKS = pytest.mark.parametrize("stack", ["single", "cluster"])


def services(stack):
    return yaml.safe_load((DEPLOY / stack / "compose.yaml").read_text())["services"]


def gateways(stack):
    return [service for service in services(stack).values() if "build" in service]


def config_file(stack):
    return DEPLOY / stack / "config" / "gateway.yaml"


def in_unit(key):
    return re.findall(rf"(?m)^{key}=(.*)", UNIT)


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv("KT_TOKEN", "a-token-from-the-env-file")


@STACKS
def test_a_shipped_config_is_valid_but_only_with_a_token(stack, monkeypatch):
    command = ["check", "--config", str(config_file(stack))]
    assert "The config is valid" in CliRunner().invoke(app, command).output
    monkeypatch.delenv("KT_TOKEN")
    done = CliRunner().invoke(app, command)
    assert done.exit_code == 2 and "KT_TOKEN is not set" in done.output


@STACKS
def test_the_gateway_listens_where_it_is_looked_for_and_is_published_on_loopback(stack):
    http = load_config(config_file(stack)).settings.http
    assert http.host == "0.0.0.0"
    assert f"EXPOSE {http.port}\n" in DOCKERFILE
    published = [port for service in services(stack).values() for port in service.get("ports", [])]
    assert published == [f"127.0.0.1:{http.port}:{http.port}"]


def test_the_clusters_parts_name_each_other():
    settings, parts = load_config(config_file("cluster")).settings, services("cluster")
    nodes = [node["hostname"] for node in gateways("cluster") if "command" not in node]
    [upstreams] = re.findall(r"reverse_proxy (.*) \{", (DEPLOY / "cluster/Caddyfile").read_text())
    assert upstreams.split() == [f"{node}:{settings.http.port}" for node in nodes]
    assert re.search(r"@(\w+):", settings.cluster.database.get_secret_value())[1] in parts
    assert settings.cluster.temporal.partition(":")[0] in parts
    images = [part.get("image", "") for part in parts.values()]
    assert len({image.partition(":")[2] for image in images if "temporalio" in image}) == 1


@STACKS
def test_no_secret_has_a_default(stack):
    variables = [
        v for part in services(stack).values() for v in part.get("environment", {}).items()
    ]
    secrets = [value for name, value in variables if re.search("TOKEN|PASSWORD|PWD", name)]
    assert secrets
    assert all(re.fullmatch(r"(\$\{\w+:\?.+\})?", value) for value in secrets)


@STACKS
def test_what_is_mounted_exists(stack):
    mounts = [mount for part in services(stack).values() for mount in part.get("volumes", [])]
    paths = [DEPLOY / stack / mount.partition(":")[0] for mount in mounts if mount[0] == "."]
    assert paths and all(path.exists() for path in paths)


def test_the_image_is_given_all_that_its_build_reads():
    let_in = re.findall(r"(?m)^!(.*)", (ROOT / ".dockerignore").read_text())
    packages = re.findall(r'"(\w+)/kt_\w+"', (ROOT / "pyproject.toml").read_text())
    named = re.findall(r"deploy/\S+\.(?:txt|yaml)", DOCKERFILE)
    assert sorted(let_in) == sorted(["pyproject.toml", "README.md", *packages, *named])


def test_every_command_line_is_one_that_the_gateway_takes():
    lines = re.findall(r"bin/kt-gateway (.*)", f"{UNIT}\n{AGENT['ProgramArguments'][-1]}")
    commands = [shlex.split(line) for line in lines]
    commands.append(json.loads(re.search(r"(?m)^CMD (.*)", DOCKERFILE)[1]))
    commands += [node["command"] for node in gateways("cluster") if "command" in node]
    assert {name for name, *_ in commands} == {"serve", "check", "worker"}
    for name, *arguments in commands:
        typer.main.get_command(app).get_command(None, name).make_context(name, arguments)


def test_running_turns_have_time_to_finish():
    graces = [node["stop_grace_period"] for node in gateways("single") + gateways("cluster")]
    graces += [*in_unit("TimeoutStopSec"), str(AGENT["ExitTimeOut"])]
    assert min(int(grace.removesuffix("s")) for grace in graces) >= Turns().drain_seconds + 15


def test_the_unit_leaves_out_what_would_break_the_sandbox_or_node():
    breaking = "RestrictNamespaces RestrictSUIDSGID DynamicUser ProtectHostname ProcSubset"
    breaking += " ProtectKernelTunables ProtectKernelLogs MemoryDenyWriteExecute"
    assert [key for key in breaking.split() if in_unit(key)] == []


@pytest.mark.slow
async def test_the_health_check_and_the_units_reload_work_on_a_real_gateway(tmp_path):
    async def run(*command, **env):
        process = await asyncio.create_subprocess_exec(*command, env=os.environ | env)
        return await process.wait()

    _, flag, probe = json.loads(re.search(r"(?m)^  CMD (.*)", DOCKERFILE)[1])
    write_config(tmp_path, watch_files=False)
    async with Process(tmp_path) as gateway:
        probe = probe.replace("8750", gateway.url.rpartition(":")[2])
        assert await run(sys.executable, flag, probe) == 0
        assert await run(sys.executable, flag, probe.replace("/healthz", "/api/sessions")) == 1
        await run(*shlex.split(in_unit("ExecReload")[-1]), MAINPID=str(gateway.process.pid))
        await until(lambda: "Reloaded" in gateway.output)
