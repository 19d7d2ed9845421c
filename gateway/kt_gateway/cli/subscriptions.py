"""`kt login` for a subscription."""

import os
import webbrowser
from threading import Thread

import typer

from kt_engine.models.model import ModelError
from kt_engine.models.saved import Saved, SavedModel
from kt_engine.runtime.subscriptions import SERVICES, logins
from kt_engine.util.text import scrubbed


async def sign_in(name: str, *, by_code: bool) -> None:
    """It also names a model, unless the user has one of this subscription already."""
    service = SERVICES[name](os.environ.get("KT_LOGIN_SERVER", "").strip())
    login = await service.sign_in(_show, by_code=by_code)
    await logins.save(name, login)
    typer.echo(f"Signed in to {name}. On a gateway, it serves only owners.")
    if Saved.read().models_of(name):
        return
    try:
        offer = await service.offer(login)
    except ModelError as error:
        offer = None
        typer.echo(f"Its models could not be listed: {error}", err=True)
    with Saved.changing() as saved:
        if not offer or name in saved.models:
            typer.echo(f"Now name a model: kt config llm add NAME --provider {name} --model ID")
            return
        saved.add(
            name, SavedModel(provider=name, model=offer.model, context_window=offer.context_window)
        )
    how = "It is the default" if saved.default == name else f"Use it with `kt run --llm {name}`"
    typer.echo(f"Added the model {name}, which is {scrubbed(offer.model)}. {how}.")


async def sign_out(name: str) -> None:
    had = await logins.save(name, None)
    typer.echo(f"The sign-in to {name} {'is deleted' if had else 'was not stored'}.")


def _show(url: str, code: str) -> None:
    if code:
        typer.echo(scrubbed(f"Open {url} and enter the code {code}"))
        return
    typer.echo(f"Sign in at {url}\nWith no browser on this machine, run this again with --device.")
    Thread(target=webbrowser.open, args=[url], daemon=True).start()  # It may wait for the browser.
