"""People who put thumbs on answers and take them off, whether or not a gateway is running."""

from tests.chaos.posts import PARAGRAPH
from tests.chaos.records import Thumb

_EMOJI = {1: "👍", -1: "👎"}


class Raters:
    def __init__(self, records, chance):
        self._records, self._chance = records, chance

    async def act(self):
        pick, thumbs = self._chance.choice, self._records.thumbs
        if thumbs and self._chance.random() < 0.4:
            thumb = pick(list(thumbs)[-8:])
        else:
            ask = pick([ask for ask in self._records.asks.values() if ask.source == "chat"])
            if not (answers := _settled_answers(ask.chat, ask.place)):
                return
            thumb = Thumb(ask.chat, ask.user, *pick(answers), pick([1, -1]))
        if thumb.chat.type == "discord" or self._is_owed_by_slack(thumb):
            self._records.unsure.add(thumb)
        thumbs[thumb] = not thumbs.get(thumb)
        change = thumb.chat.react if thumbs[thumb] else thumb.chat.unreact
        await change(thumb.user, thumb.message, _EMOJI[thumb.rating])

    @property
    def has_more(self):
        return any("message_reaction" in each for each in self._records.chats[0].updates.pending)

    def finish(self):
        self._records.unsure.update(filter(self._is_owed_by_slack, self._records.thumbs))

    def _is_owed_by_slack(self, thumb):
        """Slack's retry of a change can come after the next change, or not at all."""
        events = (e.payload.get("event", {}) for e in self._records.chats[-1].events.unacked)
        return any(event.get("item", {}).get("ts") == thumb.message for event in events)


def _settled_answers(chat, place):
    """The id and the answer of each post whose send the gateway must have seen succeed.

    Replies to one place go in order, so those are the ones before the last that have no repeat.
    """
    posts = [(p, found[1]) for p in chat.seen(place) if (found := PARAGRAPH.match(p.text))]
    doubtful = {name for _, name in posts[-1:]}
    doubtful |= {name for post, name in posts if post.text.endswith("(possible repeat)")}
    return [(post.id, name) for post, name in posts if name not in doubtful]
