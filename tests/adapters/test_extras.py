import pytest

from kt_adapters import AdapterSettings, AdapterSpec, Setup
from kt_gateway.cli.doctor.services import ask_platform


async def test_a_missing_sdk_is_named_with_the_extra_that_installs_it():
    setup = Setup(AdapterSettings())
    spec = AdapterSpec(AdapterSettings, "absent_sdk:Adapter", extra="chat")
    [found] = [finding async for finding in ask_platform(spec, setup)]
    assert (found.level, found.cause) == ("fault", "absent_sdk is not installed")
    assert "its `chat` extra" in found.fix
    with pytest.raises(ModuleNotFoundError):
        AdapterSpec(AdapterSettings, "absent_sdk:Adapter").build(setup)
