"""Where a config says two things, neither is dropped in silence."""

import pytest

import kt_engine as kt
from kt_engine.packages.installer import install
from tests.engine.harness import settings_of
from tests.engine.packages import making


@pytest.fixture
def two_models(model):
    return settings_of(model) | {"big": kt.ModelSettings(**model.config() | {"model": "big-id"})}


async def test_a_childs_model_wins_over_its_bases_llm(build, model, two_models):
    base = {"base/config.yaml": "llm: default"}
    async with await build("base_config: base\nmodel: big", base, models=two_models) as agent:
        await agent.run("hi")
    assert model.requests[0].body["model"] == "big-id"


async def test_tuning_holds_in_a_step_that_names_the_model(build, model, two_models):
    async with await build("temperature: 0.1\nsteps: {plan: big}", models=two_models) as agent:
        await agent.run("hi")
    assert model.requests[0].body.items() >= {"model": "big-id", "temperature": 0.1}.items()


async def test_a_name_that_one_list_has_twice_is_refused_unless_nothing_is_lost(build):
    await build("tools: [read, read]")
    guards = "[{name: permgate, gated_tools: [write]}, {name: permgate, gated_tools: [edit]}]"
    with pytest.raises(kt.errors.ConfigError, match=r"plugins\.1: `permgate` is listed twice"):
        await build(f"tools: [write, edit]\nplugins: {guards}")


async def test_a_packages_tool_is_never_another_packages_code(build, tmp_path, own_imports):
    for name in ("sales", "staff"):
        manifest = {"name": name, "tools": [{"name": "find", "module": "desk.find"}]}
        files = {"kohaku.yaml": manifest, "desk/find.py": f"def find(): return {name!r}"}
        install(str(making.write(tmp_path / name, files)), making.never)
    await build('tools: [{name: "@sales/find", type: package}]')
    with pytest.raises(
        kt.errors.ConfigError, match="also a module of the package `sales`"
    ) as error:
        await build('tools: [{name: "@staff/find", type: package}]')
    path = str(error.value).rpartition("by its path: ")[2]
    await build(f'tools: [{{name: find, module: "{path}"}}]')
