"""A creature's system prompt. It is rendered once, at loading, so that providers can cache it."""

from collections.abc import Mapping

from kt_engine.config.files import read_text
from kt_engine.config.hints import nearest
from kt_engine.errors import ConfigError
from kt_engine.loader.config_chain import ConfigChain, ConfigLayer
from kt_engine.packages.lookup import find_entry


def render_prompt(chain: ConfigChain, variables: Mapping[str, object]) -> str:
    variables = dict(variables)
    for layer in chain.giving("prompt_context_files"):
        for name, file in layer.spec.prompt_context_files.items():
            variables[name] = _read(layer, file, "prompt_context_files", name)
    parts: list[str] = []
    for layer in chain.giving("system_prompt", "system_prompt_file"):
        if layer.spec.prompt_mode == "replace":
            parts = []
        if source := layer.spec.system_prompt_file:
            text = _read(layer, source, "system_prompt_file")
            parts.append(_render(text, layer, str(layer.path(source)), variables))
        if inline := layer.spec.system_prompt:
            parts.append(_render(inline, layer, f"{layer.document.path}: system_prompt", variables))
    return "\n\n".join(part.strip() for part in parts if part.strip())


def _read(layer: ConfigLayer, file: str, *keys: str) -> str:
    with layer.document.blamed(*keys):
        return read_text(layer.path(file))


def _included(name: str, layer: ConfigLayer) -> str:
    """A file comes first, so that installing a package changes no prompt that worked."""
    file = layer.path(name)
    found = None if file.is_file() else find_entry("prompts", name)
    return read_text(found.path if found else file)


def _render(text: str, layer: ConfigLayer, source: str, variables: Mapping[str, object]) -> str:
    if not any(mark in text for mark in ("{{", "{%", "{#")):
        return text
    import jinja2  # most prompts are no templates

    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: _included(name, layer)),
        undefined=jinja2.StrictUndefined,
    )
    literal = "To keep braces as they are, put them in {% raw %} ... {% endraw %}"
    try:
        return environment.from_string(text).render(variables)
    except jinja2.TemplateSyntaxError as error:
        raise ConfigError(f"{source}:{error.lineno}: {error.message}. {literal}") from None
    except jinja2.UndefinedError as error:
        name = str(error).partition("'")[2].partition("'")[0]
        line = text.count("\n", 0, max(text.find(name, text.find("{")), 0)) + 1
        raise ConfigError(
            f"{source}:{line}: {error}. {nearest(name, variables)} {literal}"
        ) from None
    except Exception as error:
        raise ConfigError(f"{source}: the template failed: {error}") from None
