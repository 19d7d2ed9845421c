"""The daemon: runs the gateway until it is told to stop."""

import asyncio
import gc
import logging
import signal

from kt_engine.errors import ConfigError
from kt_engine.library.building import skipped_by
from kt_gateway.app.gateway import running, working
from kt_gateway.app.reloading import Reloader
from kt_gateway.config.load import Config

log = logging.getLogger(__name__)

_SIGNALS = (signal.SIGTERM, signal.SIGINT)


async def serve(config: Config) -> None:
    stop = _on_signals()
    async with running(config) as gateway:
        log.info("Serving %s, with data in %s", ", ".join(config.creatures), config.data_dir)
        creatures = gateway.services.engine.creatures.values()
        for warning in (*config.warnings, *skipped_by(*creatures)):
            log.warning("%s", warning)
        providers = [model.provider for model in config.models.values()]
        if not config.settings.models and providers == ["echo"]:
            log.info(
                "No model is set up, so the offline `echo` model answers. For a real one, set"
                " KT_MODEL and OPENAI_API_KEY or ANTHROPIC_API_KEY, or `models:` in gateway.yaml"
            )
        print(f"Chat in your browser: {gateway.sign_in_url}", flush=True)
        await _until(stop, gateway.reloader)
    log.info("Stopped")


async def work(config: Config) -> None:
    if not config.settings.cluster:
        raise ConfigError("a worker is part of a cluster: add `cluster:`, or use `serve`")
    stop = _on_signals()
    async with working(config) as reloader:
        print(f"Taking turns of {', '.join(config.creatures)}", flush=True)
        await _until(stop, reloader)
    log.info("Stopped")


def _on_signals() -> asyncio.Event:
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    for number in _SIGNALS:
        loop.add_signal_handler(number, stop.set)
    loop.add_signal_handler(
        signal.SIGHUP, log.info, "Still starting, so there is nothing to reload"
    )
    return stop


async def _until(stop: asyncio.Event, reloader: Reloader) -> None:
    (loop := asyncio.get_running_loop()).add_signal_handler(signal.SIGHUP, reloader.ask)
    gc.freeze()  # What start-up made is here to stay, so no collection need walk it.
    gc.set_threshold(10_000, 2, 30)  # The default walks each turn in flight many times over.
    gc.enable()
    await stop.wait()
    log.info("Finishing the turns in hand. A second signal stops at once, and loses nothing")
    for number in _SIGNALS:
        loop.remove_signal_handler(number)
        signal.signal(number, signal.SIG_DFL)
