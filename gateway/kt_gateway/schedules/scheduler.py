from kt_gateway.services import Services


async def keep_schedules(services: Services) -> None:
    pass
