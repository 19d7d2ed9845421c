"""What the gateway is given of a message's content."""

import re

import pytest

from kt_adapters.matrix.content import text_of


@pytest.mark.parametrize(
    "text",
    ["compare both files, [bot]", "remind [joanna] and [anna]", "ask [a] and [org]", "请[bot]看看"],
)
def test_a_mention_takes_the_place_of_its_own_label(text):
    def spelt(mention):
        return re.sub(r"\[(\w+)\]", mention, text)

    pills = spelt(r'<a href="https://matrix.to/#/@\1:x.org">\1</a>')
    content = {"body": spelt(r"\1"), "formatted_body": pills}
    assert text_of({"type": "m.room.message", "content": content}) == spelt(r"@\1:x.org")


def test_a_mention_that_is_written_as_a_link_becomes_the_id():
    content = {"body": "[The bot](https://matrix.to/#/@bot:x.org) !new"}
    assert text_of({"type": "m.room.message", "content": content}) == "@bot:x.org !new"
