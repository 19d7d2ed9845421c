"""Voice notes, pictures, and what they and embeddings cost."""

import pytest
from aiohttp import web

from kt_adapters.markup.speech import spoken
from kt_engine.errors import ConfigError
from kt_engine.models.messages import Usage
from kt_engine.models.metering import Tariff, metered_by
from kt_gateway.core.media.opus import read_opus
from tests.emulators.discord import Discord
from tests.emulators.embeddings import Embeddings, require_numpy
from tests.emulators.media import BEEP, PICTURE, MediaApi, error
from tests.emulators.models import calls, says
from tests.emulators.platform import File, Hold
from tests.emulators.slack import Slack
from tests.emulators.telegram import Telegram
from tests.end_to_end.process import Process
from tests.waiting import until
from tests.world import relay

NOTE = File("voice.ogg", "audio/ogg", BEEP)


@pytest.fixture
async def media():
    async with MediaApi() as api:
        yield api
    assert api.violations == []


def voice(media):
    return {
        "transcription": media.config("ears", price=0.02),
        "speech": media.config("mouth", price=1000),
    }


async def say_aloud(world, user=None):
    """Returns the posts that answer a voice note."""
    user, before = user or world.ben, len(world.chat.posted)
    await world.dm(user, "", files=[NOTE])
    await world.at_rest()
    return world.chat.posted[before:]


def shown(posts):
    return [post.files[0].data if post.files else post.text for post in posts]


async def spent(world, scope):
    sql = "SELECT holder, SUM(tokens), SUM(usd) FROM spending WHERE scope = ? GROUP BY holder"
    rows = await world.store.database.query(sql, scope)
    return {holder: (int(tokens), pytest.approx(usd)) for holder, tokens, usd in rows}


@pytest.mark.parametrize("chat", [Telegram, Discord, Slack], indirect=True)
async def test_a_voice_note_is_answered_in_writing_and_then_aloud(world, chat, media):
    await world.start(**voice(media))
    assert await world.dm(world.ben, "typed") == "re typed"
    posts = await say_aloud(world)
    assert shown(posts) == ["re milk", BEEP] and media.spoken == ["re milk"]
    # Slack has no form of its own for an app's audio.
    seconds = None if chat.type == "slack" else pytest.approx(1, abs=0.01)
    assert posts[1].voice_seconds == seconds and posts[1].place == posts[0].place

    by_model = await spent(world, "model")
    assert by_model["ears"] == (602, 0.01) and by_model["mouth"] == (21, 0.007)
    for scope in ("per_user", "per_chat", "creature", "total"):
        [(tokens, usd)] = (await spent(world, scope)).values()
        assert tokens == sum(each for each, _ in by_model.values()) and usd == 0.017


@pytest.mark.parametrize("chat", [Discord], indirect=True)
async def test_where_discord_forbids_voice_messages_it_is_an_audio_file(world, chat, media):
    await world.start(**voice(media))
    chat.deny("send_voice_messages")
    thread = world.answered_at(await chat.say(world.ben, chat.room, "", mention=True, files=[NOTE]))
    [note] = await until(lambda: chat.seen(thread)[1:])
    assert shown([note]) == [BEEP] and note.voice_seconds is None


async def test_voice_is_each_persons_own_choice_and_erase_forgets_it(world, media):
    await world.start()
    assert "not set up to speak" in await world.dm(world.ben, "/voice")
    await world.start(**voice(media))
    assert "writing alone" in await world.dm(world.ben, "/voice")
    assert "/voice on" in await world.dm(world.ben, "/voice maybe")
    assert shown(await say_aloud(world)) == ["re milk"] and not media.spoken
    assert shown(await say_aloud(world, world.cleo)) == ["re milk", BEEP]
    assert "aloud" in await world.dm(world.ben, "/voice ON")
    assert shown(await say_aloud(world)) == ["re milk", BEEP]
    await world.dm(world.ben, "/erase yes")
    await world.settled()
    assert not await world.store.database.query("SELECT 1 FROM people WHERE voice IS NOT NULL")


async def test_whatever_fails_the_text_comes_and_no_voice_note_comes_twice(world, chat, media):
    await world.start(**voice(media))
    for fault in (error(500, "Down"), web.Response(body=b"ID3 an MP3")):
        media.faults["speech"].append(fault)
        assert shown(await say_aloud(world)) == ["re milk"]
    for fault, notes in (("refuse", []), ("cut", [BEEP]), (0.01, [BEEP])):
        media.spoken.clear()
        chat.inject("upload", fault)
        assert shown(await say_aloud(world)) == ["re milk", *notes]
        assert media.spoken == ["re milk"]


@pytest.mark.slow
async def test_a_kill_while_speaking_or_sending_repeats_nothing(world, chat, media):
    world.configure(**voice(media))
    dm = chat.dm(world.ben)
    async with Process(world.folder) as gateway:
        for count, faults in enumerate(
            (media.faults["speech"], chat.faults.setdefault("upload", []))
        ):
            faults.append(hold := Hold())
            await chat.say(world.ben, dm, "", files=[NOTE])
            await hold.reached.wait()
            await gateway.restart()
            await chat.say(world.ben, dm, f"typed{count}")
            await world.shows(dm, f"re typed{count}")
    assert shown(chat.seen(dm)) == ["re milk", BEEP, "re typed0", "re milk", BEEP, "re typed1"]


async def test_speech_is_not_bought_past_a_cap(world, media):
    await world.start(**voice(media), budgets={"per_user": {"tokens_per_day": 603}})
    assert "re milk" in shown(await say_aloud(world)) and not media.spoken
    await world.dm(world.owner, "", files=[NOTE])
    await until(lambda: BEEP in shown(world.chat.seen(world.chat.dm(world.owner))))


def test_markup_code_and_addresses_are_not_read_aloud():
    reply = "# Plan\n\n**Buy** [milk](https://a.example/x) at https://b.example"
    reply += "\n\n```\nrm x\n```\n- `tea`"
    assert spoken(reply, 4096) == "Plan\nBuy milk at \ntea"
    assert spoken("```\nrm x\n```", 4096) == spoken("👍", 4096) == ""
    assert spoken("见 https://example.org/a。明天开会。", 4096) == "见 。明天开会。"
    assert spoken("See https://example.org/wiki/東京?x=1", 4096) == "See"
    assert spoken("詳しくはhttps://example.org/docsをご覧", 4096) == "詳しくはをご覧"
    script = f"Here:\n\n```\n{'rm -r some/folder' * 500}\n```\n\nNot on production."
    assert spoken(script, 4096) == "Here:\nNot on production."
    assert 4000 < len(spoken("word " * 2000, 4096)) <= 4096


def test_a_recordings_length_is_read_and_damage_breaks_nothing():
    assert read_opus(BEEP).seconds == pytest.approx(1, abs=0.01)
    assert read_opus(BEEP.replace(b"OpusHead", b"\x01vorbis ")) is None
    assert all(0 < cut.seconds < 1.01 for n in range(len(BEEP)) if (cut := read_opus(BEEP[:n])))


@pytest.mark.parametrize(
    ("name", "image_model", "tokens"),
    [("generate_image", "gpt-image-1", 282), ("image_gen", "m", 4001)],
)
async def test_a_picture_is_sent_kept_and_counted(world, model, media, name, image_model, tokens):
    images = media.config(image_model, price=0.04)
    await world.start(creatures=world.creature(tools=[name]), images=images)
    model.respond = relay
    model.script(calls("generate_image", prompt="a fox"))
    await world.dm(world.ben, "draw")
    await world.at_rest()
    [copy] = world.folder.glob("data/workspaces/*/images/*.png")
    picture, words = shown(world.chat.posted)
    assert picture == copy.read_bytes() == PICTURE and f"images/{copy.name}" in words
    assert (await spent(world, "model"))[image_model] == (tokens, 0.04)

    for fault, told in (
        (error(400, f"Rejected by the safety system for {media.key}"), "400: Rejected by the"),
        (web.json_response({"data": [{"b64_json": "PHN2Zz4="}]}), "no PNG"),
        (web.Response(text="<html>"), "not in OpenAI's format"),
    ):
        media.faults["generations"].append(fault)
        model.script(calls("generate_image", prompt="a wolf"))
        assert told in (answer := await world.dm(world.ben, "again")) and media.key not in answer


async def test_pictures_that_are_asked_for_at_once_stop_at_the_cap(world, model, media):
    await world.start(
        creatures=world.creature(tools=["generate_image"]),
        models={"default": model.config(price=0)},
        images=media.config(price=0.6),
        budgets={"per_user": {"usd_per_day": 1}},
    )
    model.script(
        sum(
            (calls("generate_image", prompt=p) for p in "bcde"), calls("generate_image", prompt="a")
        )
    )
    await world.dm(world.ben, "draw five")
    await world.shows(world.chat.dm(world.ben), "your budget")
    assert len(media.drawn) == 2


async def test_the_assistant_can_draw_only_once_that_is_set_up(world, model, media, caplog):
    assistant = {"creatures": {"worker": "@builtin/assistant"}}
    for sections in ({}, {"images": media.config()}):
        await world.start(**assistant, **sections)
        model.script(says("Hello."))
        await world.dm(world.ben, "hi")
        assert ("generate_image" in model.requests[-1].tools) == bool(sections)
    assert "generate_image" not in caplog.text


async def test_a_cap_on_money_needs_a_price(world, model, media):
    capped = {
        "models": {"default": model.config(price=0)},
        "budgets": {"total": {"usd_per_day": 1}},
    }
    with pytest.raises(ConfigError, match=r"speech: .*no price is known for `m`"):
        await world.start(speech=media.config(), **capped)
    await world.start(transcription=media.config(), speech={"model": "tts-1"}, **capped)
    assert "no price is known" in world.gateway.services.config.warnings[0]


async def test_listed_prices_go_by_each_models_own_unit():
    class Meter:
        async def charge(self, model, usage):
            costs.append(usage.usd)

    url, costs = "https://api.openai.com/v1", []
    with metered_by(Meter()):
        await Tariff("whisper-1", url, None).charge(Usage(1200, 50), 1, audio_seconds=60)
        await Tariff("tts-1", url, None).charge(Usage(250, 900), 0.001, input_characters=1000)
    assert costs == pytest.approx([0.006, 0.015])


async def test_a_question_is_embedded_at_its_askers_cost_and_documents_at_the_totals(world, model):
    require_numpy()
    (docs := world.folder / "docs").mkdir()
    (docs / "pets.md").write_text("# Pets\n\nA dog needs a walk each day, whatever the weather is.")
    async with Embeddings() as api:
        memory = {"embedding": api.settings | {"price": 1e6}}
        creatures = world.creature(memory=memory, knowledge=[{"path": str(docs)}])
        await world.start(creatures=creatures)
        [(indexing, usd)] = (await until(lambda: spent(world, "total"))).values()
        assert indexing > 10 and usd == indexing and not await spent(world, "per_user")

        async def is_charged():
            await world.dm(world.ben, "what does my puppy need")
            await world.at_rest()
            return len(api.texts) > 1

        await until(is_charged)  # The index is in use a moment after it is paid for.
        asking = (await spent(world, "model"))["m"][0] - indexing
        [(_, usd)] = (await spent(world, "per_user")).values()
        assert asking > 0 and usd == asking
