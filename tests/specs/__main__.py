"""Runs each service's suites, and checks what the emulators recorded."""

import argparse
import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.emulators import traffic
from tests.specs.service import VARIABLE, load

SERVICES = ("discord", "telegram", "openai", "openrouter", "slack_manifest")


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m tests.specs", description=__doc__)
    parser.add_argument("--specs", default="", help="the folder that holds the specs")
    parser.add_argument("services", nargs="*", help=f"some of {', '.join(SERVICES)}")
    options = parser.parse_args(arguments)
    if unknown := set(options.services) - set(SERVICES):
        parser.error(f"{', '.join(sorted(unknown))}: the services are {', '.join(SERVICES)}")
    names = options.services or SERVICES
    services = {name: import_module(f"tests.specs.{name}").SERVICE for name in names}
    folder = Path(options.specs).expanduser().resolve()
    missing = [s for s in services.values() if not (options.specs and (folder / s.file).is_file())]
    if missing:
        print("Run `make test-specs SPECS=FOLDER`, with these files in FOLDER:", file=sys.stderr)
        for service in missing:
            print(f"  {service.file}, from {service.published}", file=sys.stderr)
        return 2
    passed = [passes(name, service, folder) for name, service in services.items()]
    return 0 if all(passed) else 1


def passes(name, service, folder):
    suites_passed, recorded = run_suites(service.suites, folder) if service.suites else (True, [])
    exchanges = [each for each in recorded if service.selects and service.selects(each)]
    failures = service.failures(load(folder / service.file), exchanges)
    if not suites_passed:
        failures.append("Its suites failed.")
    summary = f"{name}: {'FAILED' if failures else 'passed'}"
    if service.selects:
        malformed = sum(each.malformed for each in exchanges)
        summary += f", {len(exchanges)} exchanges ({malformed} answers malformed on purpose)"
    print(summary)
    for each in service.exceptions:
        print(f"  Exception: {each.pattern}\n    {each.reason}")
    for failure in failures:
        print(f"  FAILED {failure}")
    sys.stdout.flush()
    return not failures


def run_suites(suites, folder):
    with TemporaryDirectory() as scratch:
        path = Path(scratch) / "traffic.jsonl"
        environment = os.environ | {traffic.VARIABLE: str(path), VARIABLE: str(folder)}
        command = [sys.executable, "-m", "pytest", "-q", "-m", "not browser", *suites]
        return subprocess.run(command, env=environment).returncode == 0, traffic.read(path)


if __name__ == "__main__":
    sys.exit(main())
