"""`/search`."""

from kt_gateway.inbound.arrival import Arrival, Plan
from kt_gateway.services import Services


async def search(arrival: Arrival, argument: str, services: Services) -> Plan:
    raise NotImplementedError
