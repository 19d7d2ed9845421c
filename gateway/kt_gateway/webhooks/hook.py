"""What a webhook makes of a delivery. Nothing here is stored or sent."""

from dataclasses import dataclass

from kt_engine.session.parties import Principal, PrincipalId
from kt_gateway.config.load import Config
from kt_gateway.webhooks.errors import RenderError
from kt_gateway.webhooks.payload import Payload, senders_id

_MOST_WORDS = 1000


def source_of(name: str) -> PrincipalId:
    return PrincipalId(f"webhook:{name}")


@dataclass(frozen=True, slots=True)
class Ignored:
    reason: str


@dataclass(frozen=True, slots=True)
class HookPlan:
    id: str | None = None
    session: str | None = None
    correlate_by: tuple[str, ...] = ()
    text: str = ""
    prompt: str = ""
    error: str = ""
    """With one there is no prompt, but a text that could be made is still posted."""


class Hook:
    """Renders one webhook's templates for a delivery."""

    def __init__(self, config: Config, name: str) -> None:
        from kt_gateway.webhooks.templates import Template  # Jinja, which few gateways need

        self.name = name
        self.settings = config.settings.webhooks[name]
        self.creature = config.creature_of(self.settings)
        self.principal = Principal("webhook", source_of(name), name)
        self._templates: dict[str, Template] = {}
        for key in ("when", "id", "session", "correlate_by", "text", "prompt"):
            if (source := getattr(self.settings, key)) is None:
                continue
            if source.strip():
                with config.document.blamed("webhooks", name, key):
                    self._templates[key] = Template(key, source)
            elif key not in ("text", "prompt"):
                raise config.document.error(("webhooks", name, key), "fill it in, or leave it out")
        self._when = self._templates.pop("when", None)

    def plan(self, payload: Payload) -> HookPlan | Ignored:
        if self.settings.verify == "github" and payload.headers.get("x-github-event") == "ping":
            return Ignored("it is GitHub's ping")
        try:
            if self._when and not self._when.render(payload):
                return Ignored("`when` is false")
        except RenderError as error:
            return HookPlan(error=str(error))
        made, errors = self._render(payload)
        return HookPlan(
            id=made.get("id") or senders_id(self.settings, payload) or None,
            session=made.get("session") or None,
            correlate_by=tuple(made.get("correlate_by", "").split()[:_MOST_WORDS]),
            text=made.get("text", ""),
            prompt="" if errors else made.get("prompt", ""),
            error="; ".join(errors),
        )

    def _render(self, payload: Payload) -> tuple[dict[str, str], list[str]]:
        made, errors = {}, []
        for key, template in self._templates.items():
            try:
                made[key] = template.render(payload)
            except RenderError as error:
                errors.append(str(error))
        if made.get("session") == "":
            errors.append("session: the name came out empty")
        if not (errors or made.get("text") or made.get("prompt")):
            keys = " and ".join(key for key in ("text", "prompt") if key in made)
            errors.append(f"{keys}: nothing came out. To skip a delivery, use `when`")
        return made, errors
