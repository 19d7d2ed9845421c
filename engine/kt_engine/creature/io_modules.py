"""A creature's own ways in and out: its custom triggers, input and output."""

from dataclasses import dataclass

INPUT_METHOD, TRIGGER_METHOD = "get_input", "wait_for_trigger"


@dataclass(frozen=True, slots=True)
class InputModule:
    name: str
    module: object
    method: str
    prompt: str
    """Put before whatever the method returns."""
    deliver_to: tuple[str, ...]
    """For the host to read."""

    @property
    def is_input(self) -> bool:
        """Whether this is the creature's input. If not, it is a trigger."""
        return self.method == INPUT_METHOD
