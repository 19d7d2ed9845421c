"""The subcommands that talk to a creature in the terminal, and keep the user's keys and models."""

import json
import os
import sys
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from kt_gateway.cli.commands import providers
from kt_gateway.cli.common import AsJson, ConfigFile, with_config

commands = typer.Typer()

own = typer.Typer(help="Change your own settings.", no_args_is_help=True, rich_markup_mode=None)
llm = typer.Typer(help="Name the models you use.", no_args_is_help=True, rich_markup_mode=None)
commands.add_typer(own, name="config")
own.add_typer(llm, name="llm")
own.add_typer(providers.commands, name="provider")

_PROVIDERS = (
    "openai, anthropic, gemini, openrouter, deepseek, ollama, vllm, one of your own,"
    " or the subscription codex or copilot."
)


class Mode(StrEnum):
    CLI = "cli"
    PLAIN = "plain"
    TUI = "tui"


Prompt = Annotated[
    str | None,
    typer.Option("--prompt", "-p", help="Answer this and any piped input, and exit."),
]
Screen = Annotated[Mode, typer.Option(case_sensitive=False, help="How the conversation is shown.")]
Llm = Annotated[str | None, typer.Option(help="A model's name, in place of the creature's own.")]
Pwd = Annotated[Path | None, typer.Option(help="The folder to work in.")]
Allow = Annotated[
    list[str] | None,
    typer.Option(metavar="TOOL", help="Run this tool without asking. A pattern; may be repeated."),
]
Sandbox = Annotated[
    bool, typer.Option("--sandbox", help="Run shell tools in the sandbox, and without asking.")
]


@commands.command()
def run(
    creature: Annotated[
        str, typer.Argument(help="A folder, a file, @package/path, or a name from the config.")
    ] = "@builtin/assistant",
    prompt: Prompt = None,
    mode: Screen = Mode.CLI,
    llm: Llm = None,
    pwd: Pwd = None,
    allow: Allow = None,
    sandbox: Sandbox = False,
    config: ConfigFile = None,
) -> None:
    """Talk to a creature or a team, which works in the current folder."""
    from kt_gateway.cli.terminal import start

    options = start.Options(prompt, mode, llm, pwd, allow or [], sandbox)
    raise typer.Exit(with_config(config, partial(start.run, creature, options)))


@commands.command()
def resume(
    id: Annotated[str | None, typer.Argument(help="Its start will do. With none, list.")] = None,
    last: Annotated[bool, typer.Option("--last", help="The latest session.")] = False,
    prompt: Prompt = None,
    mode: Screen = Mode.CLI,
    llm: Llm = None,
    pwd: Pwd = None,
    allow: Allow = None,
    sandbox: Sandbox = False,
    config: ConfigFile = None,
) -> None:
    """Go on with a terminal session."""
    from kt_gateway.cli.terminal import start

    named = id is not None
    if (named and last) or (prompt is not None and not (named or last)):
        raise typer.BadParameter("give an id, or --last")
    if not (named or last):
        return typer.echo(with_config(config, start.listing))
    options = start.Options(prompt, mode, llm, pwd, allow or [], sandbox)
    raise typer.Exit(with_config(config, partial(start.resume, id, options)))


@commands.command()
def login(
    provider: Annotated[str, typer.Argument(help=_PROVIDERS)],
    remove: Annotated[bool, typer.Option("--remove", help="Delete the key or sign-in.")] = False,
    device: Annotated[
        bool, typer.Option("--device", help="Sign in by a code, with a browser on any machine.")
    ] = False,
) -> None:
    """Sign in to a subscription, or store an API key, which is typed unseen or piped in."""
    from kt_engine.models.presets import provider_name
    from kt_engine.models.saved import Saved, saved_file
    from kt_engine.models.settings import SUBSCRIPTIONS

    provider = provider_name(provider, Saved.read().presets)
    if provider in SUBSCRIPTIONS:
        import asyncio

        from kt_gateway.cli.subscriptions import sign_in, sign_out

        return asyncio.run(sign_out(provider) if remove else sign_in(provider, by_code=device))
    if device:
        raise typer.BadParameter(f"--device is for a subscription, and {provider} takes a key")
    if remove:
        with Saved.changing() as saved:
            had = saved.keys.pop(provider, None)
        return typer.echo(f"The key for {provider} {'is deleted' if had else 'was not stored'}.")
    if sys.stdin.isatty():
        key = typer.prompt(f"API key for {provider}", hide_input=True, err=True)
    else:
        key = sys.stdin.buffer.read().decode("utf-8-sig", "replace")
    with Saved.changing() as saved:
        saved.log_in(provider, key)
    typer.echo(f"The key for {provider} is stored in {saved_file()}.")
    if os.environ.get(variable := saved.presets[provider].key_variable):
        typer.echo(f"{variable} is set, and is used in its place for as long as it is.")
    if not saved.models_of(provider):
        typer.echo(f"Now name a model: kt config llm add NAME --provider {provider} --model ID")
    return None


@llm.command()
def add(
    name: Annotated[str, typer.Argument(help="For `--llm`. One that exists is replaced.")],
    provider: Annotated[str, typer.Option(help=_PROVIDERS)],
    model: Annotated[str, typer.Option(help="The id that the provider knows it by.")],
    base_url: Annotated[
        str | None, typer.Option(help="An address in place of the provider's.")
    ] = None,
    api_key_env: Annotated[
        str | None, typer.Option(metavar="VARIABLE", help="Take its key from this variable.")
    ] = None,
    context_window: Annotated[int | None, typer.Option(help="Its limit, in tokens.")] = None,
    default: Annotated[
        bool, typer.Option("--default", help="Make it the default, as the first always is.")
    ] = False,
) -> None:
    """Name a model."""
    from kt_engine.config.document import Document
    from kt_engine.models.saved import Saved, SavedModel

    given = {
        "provider": provider,
        "model": model.strip(),
        "base_url": base_url,
        "api_key_env": api_key_env,
        "context_window": context_window,
    }
    with Saved.changing() as saved:
        saved.add(name, entry := Document(Path("options"), given).read(SavedModel))
        if default:
            saved.choose_default(name)
    how = "It is the default" if saved.default == name else f"Use it with `kt run --llm {name}`"
    typer.echo(f"Added {name}. {how}.")
    if lack := saved.lack(name, os.environ):
        typer.echo(f"It has no key yet: {lack}.")
    elif not (entry.takes_providers_key or entry.api_key_env):
        typer.echo("That server is sent no key. If it needs one, add `--api-key-env VARIABLE`.")


@llm.command("list")
def list_models(as_json: AsJson = False) -> None:
    """List the models that you have named."""
    from kt_engine.models.saved import Saved
    from kt_engine.util.text import redact

    saved = Saved.read()
    lines, data = [], []
    for name, entry in saved.models.items():
        is_default, lack = name == saved.default, saved.lack(name, os.environ)
        url = entry.base_url or saved.presets[entry.provider].base_url
        notes = [url, "(default)" if is_default else "", lack and f"no key: {lack}"]
        lines.append("  ".join([name, entry.provider, entry.model, *filter(None, notes)]))
        facts = {"base_url": url, "default": is_default, "lacks_key": bool(lack)}
        data.append({"name": name, **entry.model_dump(), **facts})
    text = "\n".join(lines) or "There are none. `kt config llm add` names one."
    typer.echo(redact(json.dumps(data, indent=2) if as_json else text))


@llm.command()
def remove(name: Annotated[str, typer.Argument(help="A model, as listed.")]) -> None:
    """Forget a model. Its provider's key stays."""
    from kt_engine.models.saved import Saved

    with Saved.changing() as saved:
        saved.remove(name)
    typer.echo(f"Removed {name}.")
    if saved.models and not saved.default:
        typer.echo("There is no default now. `kt config llm default NAME` chooses one.")


@llm.command("default")
def choose_default(name: Annotated[str, typer.Argument(help="A model, as listed.")]) -> None:
    """Choose the model for wherever no other is named."""
    from kt_engine.models.saved import Saved

    with Saved.changing() as saved:
        saved.choose_default(name)
    typer.echo(f"{name} is the default.")
