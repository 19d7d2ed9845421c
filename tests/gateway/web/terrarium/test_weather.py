import pytest
from aiohttp import web

from kt_gateway.config.location import WeatherLocation, from_a_pair
from tests.emulators.open_meteo import OpenMeteo
from tests.waiting import until


@pytest.fixture
async def meteo():
    async with OpenMeteo() as meteo:
        yield meteo
    assert meteo.violations == []


async def reports(view, words):
    await view.until(lambda: words in (view.scene["outside"] or {}).get("words", ""))


async def test_pages_share_one_request_and_none_is_made_while_they_are_closed(tank, world, meteo):
    meteo.code = 73
    await tank.start(location=meteo.settings)
    subscribers = world.gateway.services.engine._subscribers
    await tank.tell("Hello", wait=20)
    assert meteo.queries == []
    async with tank.open() as first, tank.open() as second:
        for view in (first, second):
            await reports(view, "Snow")
        assert first.scene["outside"]["falls"] == "snow"
        assert meteo.queries == [
            {"latitude": "52.52", "longitude": "-13.41", "current": "weather_code"}
        ]
        meteo.code = 2
        world.clock.skip(900)
        await reports(first, "Cloudy")
    await until(lambda: world.gateway.services.engine._subscribers == subscribers)
    world.clock.skip(3600)
    await tank.tell("Hello", wait=20)
    assert len(meteo.queries) == 2
    meteo.fault = "hang"
    async with tank.open() as view:
        await tank.tell("do:think")
        await view.shows("worker", "Thinking")
        assert not any(scene["outside"] for scene in view.scenes)


async def test_only_trouble_is_a_storm(tank, meteo):
    meteo.code = 95
    await tank.start(location=meteo.settings)
    async with tank.open() as view:
        await tank.tell("do:fail", wait=20)
        await view.forecasts("rain", "the last turn failed")
        for _ in range(2):
            await tank.tell("do:fail", wait=20)
        await view.forecasts("storm", "3 of the last 3 turns failed")


async def test_a_failure_is_named_without_the_key_and_tried_again(tank, world, meteo):
    meteo.fault = web.json_response({"error": True, "reason": "fake-meteo-key"}, status=429)
    await tank.start(location=meteo.settings | {"api_key": "fake-meteo-key"})
    async with tank.open() as view:
        await reports(view, "Open-Meteo answered 429")
        await view.forecasts("clear")
        for meteo.fault, meteo.code, words in [
            (web.Response(text="<html>"), 0, "cannot be read"),
            (None, None, "no report"),
            (None, 61, "Rain"),
        ]:
            world.clock.skip(60)
            await reports(view, words)
        await meteo.go_down()
        world.clock.skip(900)
        await reports(view, "cannot be reached")
    assert meteo.queries[0]["apikey"] == "fake-meteo-key"
    assert "fake-meteo-key" not in view.text


def test_a_location_is_two_numbers_however_they_are_written():
    for given in ("52.52, -13.41", "52.52,-13.41", " 52.52 -13.41", ["52.52", "-13.41"]):
        assert WeatherLocation.model_validate(from_a_pair(given)) == WeatherLocation(
            latitude=52.52, longitude=-13.41
        )
    for given in ("Berlin", "Berlin, Germany", "52,52, 13,41", "91, 0", "0, nan", 52):
        with pytest.raises(ValueError, match=r"in degrees|than or equal|valid number"):
            WeatherLocation.model_validate(from_a_pair(given))
