from kt_gateway.inbound.arrival import Arrival, Plan
from kt_gateway.services import Services


async def erase(arrival: Arrival, argument: str, services: Services) -> Plan:
    raise NotImplementedError
