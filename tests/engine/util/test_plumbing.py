"""The helpers that many modules share."""

from kt_engine.util.backoff import backoff
from kt_engine.util.streams import read_bounded
from kt_engine.util.text import escaped, scrubbed


def test_scrubbing_takes_controls_and_leaves_what_scripts_and_emoji_need():
    assert scrubbed("a\x1b[2J\x9b\u202eb\n\t", "?", keep="\n") == "a?[2J??b\n?"
    assert scrubbed(text := "👩\u200d💻\u3000می\u200cروم") == text


def test_escaping_shows_whatever_is_invisible():
    assert escaped("é\u200b\x1b\n\t", keep="\n") == "é\\u200b\\x1b\n\\t"


def test_a_pause_grows_to_its_limit_and_stays_there():
    assert [backoff(failures, 0.5, 3) for failures in (0, 1, 2, 3, 10**6)] == [0.5, 1, 2, 3, 3]


async def test_an_endless_body_is_read_to_one_byte_past_the_limit():
    async def endless():
        while True:
            yield b"abc"

    assert await read_bounded(endless(), 6) == b"abcabca"
