from kt_engine.tools.tool import Tool
from kt_gateway.services import Later


def schedule_tools(later: Later) -> dict[str, Tool]:
    return {}
