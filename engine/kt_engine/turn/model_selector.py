"""Which model makes a turn's next call, and how much it can be shown."""

from dataclasses import dataclass, replace
from itertools import takewhile

from kt_engine.creature.creature import Creature
from kt_engine.models.catalog import Models
from kt_engine.models.facts import ASSUMED_WINDOW, ModelFacts
from kt_engine.models.images import ImageBudget, with_recent_images
from kt_engine.models.messages import AssistantMessage
from kt_engine.models.model import Model
from kt_engine.models.settings import ModelSettings
from kt_engine.session.transcript import ModelTranscript
from kt_engine.store.journal import Journal

_DEFAULTS = ModelSettings(provider="echo")
_LONGEST_REPLY = 8192
_AFTER_A_REFUSAL = 0.6
_LEAST_HISTORY = 500  # a refusal that would leave less is not believed beyond its own turn


@dataclass(frozen=True, slots=True)
class SelectedModel:
    model: Model
    facts: ModelFacts
    key: str
    """Under this a session remembers a refusal, until the config gives the model a new window."""
    room: int
    """For the request, once some is set aside for the reply."""
    images: ImageBudget
    withheld: bool = False
    """Whether another model writes the reply, so that this one's closing text is not shown."""


@dataclass(frozen=True, slots=True)
class ModelSelector:
    """Chooses the model for each call of a turn, and works out how much room it has."""

    journal: Journal
    creature: Creature
    models: Models

    @property
    def chosen(self) -> str | None:
        """For this session, in place of the creature's own. A fork keeps to its parent's."""
        name = self.journal.history.inherited_model or self.journal.session.model
        return name if name in self.models.settings and not self.creature.is_job else None

    def next_call(self) -> SelectedModel:
        steps, taken = self.creature.steps, self.journal.turn.steps
        own, chosen = self.creature.model, self.chosen
        if steps.vision and self._has_new_image():  # what it sees, no other could put into words
            return self._select(steps.vision)
        if taken and taken[-1].withheld:
            return self._select(chosen or steps.answer or own)
        used_tools = any(step.message.calls for step in taken)
        model = chosen or (steps.act if used_tools else steps.plan) or own
        return self._select(model, used_tools and not chosen and steps.answer not in (None, model))

    def usual(self) -> SelectedModel:
        return self._select(self.chosen or self.creature.steps.plan or self.creature.model)

    def summariser(self) -> SelectedModel:
        return self._select(self.creature.steps.compact or self.chosen or self.creature.model)

    def transcript_for(self, selected: SelectedModel) -> ModelTranscript:
        """A copy of the transcript as it is sent, with notes in place of old images."""
        transcript = self.journal.history.transcript
        stored = [line.message for line in transcript.lines]
        sent = with_recent_images(stored, selected.images, self.creature.context)
        lines = [
            line if message is line.message else replace(line, message=message)
            for line, message in zip(transcript.lines, sent, strict=True)
        ]
        return replace(transcript, lines=lines)

    def _has_new_image(self) -> bool:
        newest_first = reversed(self.journal.history.messages)
        unanswered = takewhile(lambda m: not isinstance(m, AssistantMessage), newest_first)
        return any(not isinstance(m, AssistantMessage) and m.images for m in unanswered)

    def _select(self, model: str | Model, withheld: bool = False) -> SelectedModel:
        name, facts = "", ModelFacts(None, ASSUMED_WINDOW)
        if isinstance(model, str):
            name, facts, model = model, self.models.facts(model), self.models.get(model)
        settings = self.models.settings.get(name, _DEFAULTS)
        reply = settings.max_tokens
        images = ImageBudget(settings.max_images, settings.max_images_mb * 2**20)
        window = min(facts.window, self.creature.compact.max_tokens or facts.window)
        fixed, turn = self.creature.context_tokens, self.journal.history.turn
        room = window - min(reply or min(window // 8, _LONGEST_REPLY), max(window - fixed, 0) // 2)
        key = f"{name}@{facts.window}"
        if refused := self.journal.history.transcript.ceilings.get(key):
            less = int(refused * _AFTER_A_REFUSAL)
            if less > fixed + _LEAST_HISTORY or (turn and turn.overflows):
                room = min(room, less)
        return SelectedModel(model, facts, key, room, images, withheld)
