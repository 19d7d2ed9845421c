"""`/voice`."""

from kt_adapters import SendsVoice
from kt_gateway.chat.inbound.message import InboundMessage, Plan
from kt_gateway.core.services import Services


def can_speak(inbound: InboundMessage, services: Services) -> bool:
    return bool(services.settings.speech) and isinstance(inbound.account.adapter, SendsVoice)


async def voice(inbound: InboundMessage, argument: str, services: Services) -> Plan:
    people, choice = services.people, argument.strip().lower()
    if not can_speak(inbound, services):
        return inbound.answer("I am not set up to speak here.")
    if choice not in ("", "on", "off"):
        return inbound.answer("Write `/voice on` or `/voice off`.")
    wanted = choice == "on" if choice else not await people.wants_voice(inbound.person)
    how = "aloud, and in writing too" if wanted else "in writing alone"
    return inbound.answer(
        f"I will answer your voice notes {how}.",
        *people.meet(inbound.account.name, inbound.message.author.id),
        people.set_voice(inbound.person, wanted),
    )
