"""What a chat is shown of a turn that is still at work."""

from dataclasses import dataclass, field

from kt_engine.models.model import Restart, TextChunk
from kt_engine.session.events import ModelAnswered, ToolStarted
from kt_engine.session.streamed import StreamedText
from kt_engine.store.journal import Signal
from kt_gateway.core.delivery.posting import Posting


@dataclass(slots=True)
class TurnPreview:
    """A turn's work towards its next output."""

    ref: str
    head: int = 0
    heard_at: float = 0.0
    answer: StreamedText = field(default_factory=StreamedText)
    tools: list[str] = field(default_factory=list)
    step: int = 0
    due: float | None = None
    """When the next preview may be shown. None until there is something to show."""
    shown: str = ""
    posting: Posting | None = None

    def follow(self, signal: Signal) -> None:
        match event := signal.event:
            case TextChunk() | Restart():
                self.answer.follow(event)
            case ModelAnswered():
                self.answer = StreamedText()
            case ToolStarted():
                if self.step != signal.step:
                    self.step, self.tools = signal.step, []
                self.tools.append(event.name)

    @property
    def progress(self) -> str:
        if not self.tools:
            return ""
        names = ", ".join(f"`{name}`" for name in dict.fromkeys(self.tools))
        return f"⏳ Using {names}" + (f" (step {self.step})" if self.step > 1 else "")
