"""`kt-gateway init`, and the files that it writes once every question is answered."""

import itertools
import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from kt_engine.creature.creature import Creature
from kt_engine.errors import ConfigError, KTError
from kt_engine.loader.load import Loader
from kt_engine.loader.locate import locate
from kt_engine.models.catalog import Models
from kt_engine.models.settings import ModelSettings
from kt_engine.teams.load import load_any
from kt_engine.tools.setup import Containment
from kt_engine.util.atomic_write import write_whole
from kt_gateway.cli.wizard.prompter import Prompter
from kt_gateway.cli.wizard.secrets import HEADER, Secrets, with_values
from kt_gateway.cli.wizard.steps import Options, Wizard, choose_accounts, choose_model
from kt_gateway.cli.wizard.support import choose_documents, support_config
from kt_gateway.config.schema import Settings
from kt_gateway.schedules.tools import schedule_tools

Keys = Mapping[str, object]

_HEADER = """\
# The config of kt-gateway. Each ${NAME} comes from the environment, or from .env beside this file.
# After a change, `kt-gateway check` validates it and `kt-gateway doctor` tries it.
# `kt-gateway check --schema` prints a JSON Schema for your editor.
"""
_MORE = """\
# data_dir: data  # the database and files. Default: KT_HOME, or your user's data folder

# budgets:  # set these before you let many people in
#   per_user: {tokens_per_day: 200000}
#   total: {tokens_per_month: 20000000}
"""
_NOTES = {
    "context_window": "in tokens, as its server reported",
    "owners": "user ids. Owners are let in, approve tools and hear of trouble",
    "allow": 'who else may talk: user ids, "chat:ID", "server:ID" or "role:ID"',
}


def init(options: Options, prompter: Prompter) -> None:
    file = options.file
    if file.is_dir() or file.suffix not in (".yaml", ".yml"):
        raise ConfigError(f"--config names the YAML file to write, such as {file / 'gateway.yaml'}")
    secrets = Secrets(file.with_name(".env"), options.secrets, prompter)
    wizard = Wizard(options, prompter, secrets)
    if file.exists():
        _confirm_replacing(wizard, f"{file} exists")
    reference, texts = options.creature or "@builtin/assistant", {}
    if documents := choose_documents(wizard):
        if (own := file.with_name("support.yaml")) == file:
            raise ConfigError(f"{own} is for the creature. Give --config another name")
        if own.exists():
            _confirm_replacing(wizard, f"{own} exists")
        path = str(documents) if documents.is_absolute() else _seen_from(file, f"./{documents}")
        creature, texts[own] = _load_support(documents), support_config(path)
        reference = f"./{own.name}"
    else:
        creature, reference = _load(reference), _seen_from(file, reference)
    model = choose_model(wizard, creature)
    accounts = choose_accounts(wizard)
    if secrets.unused:
        wanted = ", ".join(secrets.chosen) or "none"
        raise ConfigError(f"a secret was given under a name that is not needed. Needed: {wanted}")
    if secrets.replaced:
        _confirm_replacing(wizard, f"{secrets.file} has another {', '.join(secrets.replaced)}")

    name = re.sub(r"[^\w-]+", "-", creature.name)
    texts[file] = config_text(model, (name, reference), accounts, options.port)
    try:
        prompter.say("", *_write(texts, secrets))
    except OSError as error:
        raise KTError(f"cannot write to {file.parent.absolute()}: {error.strerror}") from None
    prompter.say("", *_what_next(wizard, accounts))


def _confirm_replacing(wizard: Wizard, problem: str) -> None:
    question = f"{problem}. Replace it, and keep a copy?"
    if not (wizard.options.force or wizard.prompter.confirm(question)):
        hint = "--force replaces it, and keeps a copy"
        raise ConfigError(f"{problem}, so nothing was written. {hint}")


def _load(reference: str) -> Creature:
    models = Models({"default": ModelSettings(provider="echo")})
    loader = Loader(models, Containment(tools=schedule_tools(Settings())))
    return load_any(loader, locate(reference, Path.cwd()))


def _load_support(documents: Path) -> Creature:
    """Loads it from a temporary config, since nothing is written until the last answer."""
    with TemporaryDirectory() as folder:
        file = Path(folder, "support.yaml")
        write_whole(file, support_config(str(documents.resolve())).encode())
        return _load(str(file))


def _seen_from(file: Path, reference: str) -> str:
    """A path in the config is relative to the config."""
    if reference.startswith(("@", "~", "/")):
        return reference
    return f"./{os.path.relpath(Path(reference).resolve(), file.parent.resolve())}"


def _write(texts: Mapping[Path, str], secrets: Secrets) -> Iterator[str]:
    secrets.file.parent.mkdir(parents=True, exist_ok=True)
    if secrets.replaced:
        yield f"Kept the old {secrets.file} as {_keep_a_copy(secrets.file)}."
    if secrets.changed:
        write_whole(secrets.file, with_values(secrets.text or HEADER, secrets.changed).encode())
        yield f"Wrote {', '.join(secrets.changed)} to {secrets.file}, which only you can read."
    for file, text in texts.items():
        if file.exists():
            yield f"Kept the old {file} as {_keep_a_copy(file)}."
        write_whole(file, text.encode(), 0o644)
        yield f"Wrote {file}."


def _what_next(wizard: Wizard, accounts: Mapping[str, Keys]) -> Iterator[str]:
    file = wizard.options.file
    is_found = file.absolute() == Path("gateway.yaml").absolute()
    config = "" if is_found else f" --config {shlex.quote(str(file))}"
    for name, keys in accounts.items():
        if keys["owners"]:
            yield f"On {name}: once the gateway runs, send the bot a DM. It knows you by your id."
        else:
            yield f"On {name}: once the gateway runs, send the bot a DM. It answers with a code."
            yield f"  `kt-gateway pair CODE{config}` lets you in, and prints your id."
            yield f"  To be the owner, put that id under `owners` in {file}."
    yield "In the browser: open the link that the gateway prints."
    if not wizard.options.verify:
        yield f"Nothing was tried. When you are online, run `kt-gateway doctor{config}`."
    if shadowed := wizard.secrets.shadowed:
        yield "Your shell has other values for some secrets, which would win over .env."
    yield from ("", "Now run:")
    if shadowed:
        yield f"  unset {' '.join(shadowed)}"
    yield f"  kt-gateway serve{config}"


def _keep_a_copy(file: Path) -> Path:
    """Copy the file to a name that is not taken, where only its owner can read it."""
    names = (f"{file.name}.bak{number or ''}" for number in itertools.count())
    copy = next(path for path in map(file.with_name, names) if not os.path.lexists(path))
    write_whole(copy, file.read_bytes())
    return copy


def config_text(
    model: Keys, creature: tuple[str, str], accounts: Mapping[str, Keys], port: int | None
) -> str:
    parts = [
        _HEADER,
        _section("models", "a creature that names no model uses `default`", {"default": model}),
        _section("creatures", "name: a folder, or @package/path", dict([creature])),
        _section("platforms", "a stranger's DM gets a pairing code", accounts) if accounts else "",
        f"{'# ' if port is None else ''}http: {{port: {8750 if port is None else port}}}"
        "  # the browser chat and the API, on this machine only\n",
        _MORE,
    ]
    return "\n".join(filter(None, parts))


def _section(name: str, note: str, keys: Keys) -> str:
    return "\n".join([f"{name}:  # {note}", *_lines(keys, "  "), ""])


def _lines(keys: Keys, indent: str) -> Iterator[str]:
    for key, value in keys.items():
        if isinstance(value, Mapping):
            yield f"{indent}{key}:"
            yield from _lines(value, indent + "  ")
        else:
            note = f"  # {_NOTES[key]}" if key in _NOTES else ""
            yield f"{indent}{_value(key)}: {_value(value)}{note}"


def _value(value: object) -> str:
    """JSON is YAML too, and safe for any text."""
    is_plain = re.fullmatch(r"[a-z][\w./-]*(://[\w.:/-]*\w)?", str(value), re.ASCII)
    return str(value) if is_plain and value != "null" else json.dumps(value, ensure_ascii=False)
