"""The reference says what the code says, and the code describes every key and flag."""

import pytest

from kt_adapters.spec import find_spec, installed_types
from kt_engine.config.fields import Section
from kt_gateway.config.descriptions import descriptions
from tests.manual import page_named
from tests.reference.commands import command_lines
from tests.reference.config import TABLES, config_page, keys_with_no_effect
from tests.reference.markdown import with_default
from tests.reference.pages import PAGES


def is_blank(description):
    return not with_default(description or "", "")[1]


def descendants(model):
    for child in model.__subclasses__():
        yield child
        yield from descendants(child)


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_the_page_is_as_the_code_would_write_it(path):
    assert path.read_text(encoding="utf-8") == PAGES[path](), "run `make docs`"


def test_every_key_is_described():
    keys = [(model, *pair) for model in TABLES for pair in descriptions(model).items()]
    assert [f"{model.__name__}.{key}" for model, key, text in keys if is_blank(text)] == []


def test_keys_with_no_effect_are_on_the_migration_page_alone():
    keys = {key for model in TABLES for key in keys_with_no_effect(model)}
    migrating = page_named("migrating.md").read_text(encoding="utf-8")
    assert "session_key" in keys and [key for key in keys if f"`{key}" not in migrating] == []
    assert "No effect" not in config_page()


def test_every_adapter_and_every_set_of_options_has_its_table():
    """No key's type leads to these, so nothing else would miss them."""
    adapters = {find_spec(name).settings for name in installed_types()}
    options = {model for model in descendants(Section) if model.__name__.endswith("Options")}
    ours = {m for m in adapters | options if m.__module__.startswith("kt_") and m.model_fields}
    assert ours <= TABLES.keys()


def test_every_command_argument_and_flag_is_described():
    commands = dict(command_lines())
    assert [line for line, command in commands.items() if not command.help] == []
    flags = [(line, flag) for line, command in commands.items() for flag in command.params]
    assert [f"{line} {flag.name}" for line, flag in flags if is_blank(flag.help)] == []
