"""The examples on the pages about pipelines and testing."""

import subprocess
import sys

import pytest

from tests.manual import DOCS, FILE_NAME, blocks


def python(*arguments, cwd):
    return subprocess.run([sys.executable, *arguments], cwd=cwd, capture_output=True, text=True)


@pytest.mark.slow
def test_the_pipeline_examples_print_what_the_page_says(tmp_path):
    page = DOCS / "creatures/pipelines.md"
    programs = [code for code in blocks(page, "python") if not FILE_NAME.match(code)]
    for code, output in zip(programs, blocks(page, "text"), strict=True):
        done = python("-c", code, cwd=tmp_path)
        assert (done.returncode, done.stdout) == (0, output), done.stderr


@pytest.mark.slow
def test_the_example_tests_pass(tmp_path):
    for number, code in enumerate(blocks(DOCS / "creatures/testing.md", "python")):
        (tmp_path / f"test_example_{number}.py").write_text(code, encoding="utf-8")
    assert "2 passed" in python("-m", "pytest", "-q", cwd=tmp_path).stdout
