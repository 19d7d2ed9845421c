from kt_gateway.services import Services


async def keep_house(services: Services) -> None:
    pass
