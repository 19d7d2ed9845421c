"""`kt config provider`: an endpoint and its key, named once for several models."""

import json
import os
from pathlib import Path
from typing import Annotated

import typer

from kt_gateway.cli.common import AsJson

commands = typer.Typer(
    help="Name an endpoint and its key once, for several models.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


@commands.command()
def add(
    name: Annotated[str, typer.Argument(help="For `--provider`. One that exists is replaced.")],
    base_url: Annotated[str, typer.Option(help="Its address. For `openai` it often ends in /v1.")],
    type: Annotated[str, typer.Option(help="The API it speaks: openai or anthropic.")] = "openai",
    api_key_env: Annotated[
        str | None, typer.Option(metavar="VARIABLE", help="Take its key from this variable.")
    ] = None,
) -> None:
    """Name an endpoint."""
    from kt_engine.config.document import Document
    from kt_engine.models.saved import Saved, SavedProvider

    name, given = name.lower(), {"type": type, "base_url": base_url, "api_key_env": api_key_env}
    with Saved.changing() as saved:
        saved.add_provider(name, Document(Path("options"), given).read(SavedProvider))
    typer.echo(f"Added {name}.")
    if not (api_key_env or name in saved.keys):
        typer.echo(f"It is sent no key. If it needs one, run `kt login {name}`.")
    if not saved.models_of(name):
        typer.echo(f"Now name a model: kt config llm add NAME --provider {name} --model ID")


@commands.command("list")
def list_(as_json: AsJson = False) -> None:
    """List the endpoints that you have named."""
    from kt_engine.models.saved import Saved
    from kt_engine.util.text import redact

    saved = Saved.read()
    lines, data = [], []
    for name, entry in saved.providers.items():
        is_set = bool(os.environ.get(entry.api_key_env or "", "").strip())
        key = (
            f"key in {entry.api_key_env}" if is_set else "key stored" if name in saved.keys else ""
        )
        models = saved.models_of(name)
        lines.append("  ".join([name, entry.type, entry.base_url, key or "no key", *models]))
        data.append({"name": name, **entry.model_dump(), "has_key": bool(key), "models": models})
    text = "\n".join(lines) or "There are none. `kt config provider add` names one."
    typer.echo(redact(json.dumps(data, indent=2) if as_json else text))


@commands.command()
def remove(name: Annotated[str, typer.Argument(help="A provider, as listed.")]) -> None:
    """Forget an endpoint that no model uses, and its stored key."""
    from kt_engine.models.saved import Saved

    with Saved.changing() as saved:
        saved.remove_provider(name.lower())
    typer.echo(f"Removed {name}.")
