"""The checker. Each function yields the ways in which a round broke one promise."""

import json
import re
from collections import Counter, defaultdict
from itertools import pairwise

from tests.chaos.documents import PASSAGE, topic_of
from tests.chaos.posts import CANNOT_TELL, DELAYED, GAVE_UP, MODEL_FAILING, VisiblePosts
from tests.chaos.records import TOKEN, is_summarising, own_words, step_of, thoughts
from tests.chaos.sign_ins import account_of

UNKNOWN = "Outcome unknown"
STILL_INDEXING = "Your documents are still being indexed"
CRASHES = 3


def stored_first_and_counted_once(records, visible):
    for number, kill in enumerate(records.kills):
        for name in kill.acknowledged - kill.stored.inputs:
            yield f"{name} was acknowledged, and not stored by kill {number}"
    for name in records.asks.keys() - records.at_end.inputs:
        yield f"{name} was never taken in"
    for exchange in records.exchanges:
        if not is_summarising(exchange.request.messages[-1][1]):
            counts = Counter(re.findall(r"secret (Q\d+)", exchange.said))
            yield from (f"the model heard {name} twice" for name in counts if counts[name] > 1)


def answered_in_order(records, visible):
    conversations, loose = defaultdict(list), defaultdict(list)
    for ask in records.asks.values():
        answer = visible.answers.get(ask.name)
        if answer and not _belongs(answer, ask, records):
            yield f"{ask.name} was answered in the wrong place: {answer}"
        if ask.source == "chat":
            conversations[ask.chat, ask.place].append(ask)
        elif ask.name not in visible.answers:
            loose[ask.chat, ask.place.chat].append(ask)
    spare = [s for s in visible.all for _ in range(s.in_full.count(GAVE_UP))]
    for asks in conversations.values():
        yield from _out_of_order(asks, records, visible)
        yield from _without_notice(asks, records, visible, spare)
    for ask in (ask for asks in loose.values() for ask in asks):
        if not _take_notice(ask, records, spare, -1, float("inf")):
            yield f"{ask.name} ({ask.source}, {ask.chat.type}) got neither an answer nor a notice"
    yield from (f"lost: {why}" for stored in records.snapshots for why in stored.failures)
    for count in records.at_end.setbacks:
        if count < CRASHES:
            yield f"a turn was given up after {count} crashes with no progress"
    for step, (result, ask) in _reminders(records).items():
        if not any(f"reminder {step} " in s.post.text for s in visible.at(ask.chat, ask.place)):
            yield f"the reminder {step} never came, though the model was told {result!r}"


def _belongs(seen_post, ask, records):
    place = seen_post.post.place
    if seen_post.chat is not ask.chat or place.chat != ask.place.chat:
        return False
    if ask.source in ("webhook", "schedule") and place.thread:  # a run's first post opens a thread
        return any(p.id == place.thread and CANNOT_TELL in p.text for p in ask.chat.posted)
    if ask.chat.type == "discord" and ask.place.thread == ask.message and not place.thread:
        return records.threadless > 0  # it falls back to the channel
    return place == ask.place or ask.source == "aside"


def _out_of_order(asks, records, visible):
    """A message that steers its sender's turn may overtake other people's."""
    for user in {ask.user for ask in asks} if records.steers else [None]:
        shown = [a for a in asks if visible.answers.get(a.name) and user in (None, a.user)]
        for first, second in pairwise(shown):
            if visible.answers[first.name].index > visible.answers[second.name].index:
                yield f"{second.name} was answered before {first.name} on {first.chat.type}"


def _without_notice(asks, records, visible, spare):
    """A notice must stand where the answer would have. Only steering lets inputs share one."""
    openers = {}
    for position, ask in enumerate(asks):
        if ask.name in visible.answers:
            openers.pop(ask.user, None)
            continue
        # One that joins a turn shares its notice, for crashes that may have come before it.
        opener = openers.setdefault(ask.user, ask) if records.steers else ask
        peers = [a if a.user == ask.user or not records.steers else None for a in asks]
        shown = [
            seen_post.index if (seen_post := a and visible.answers.get(a.name)) else None
            for a in peers
        ]
        after = max((index for index in shown[:position] if index is not None), default=-1)
        before = min((index for index in shown[position:] if index is not None), default=1e9)
        if not _take_notice(opener, records, [*spare] if records.steers else spare, after, before):
            yield f"{ask.name} ({ask.chat.type}) got neither an answer nor a notice"


def _take_notice(ask, records, spare, after, before):
    for seen_post in spare:
        kills = sum(kill.posts[seen_post.chat.type] <= seen_post.index for kill in records.kills)
        # A notice takes the place of the turn's preview, which may be older than the kills.
        kills = len(records.kills) if len(seen_post.post.versions) > 1 else kills
        if (
            _belongs(seen_post, ask, records)
            and after < seen_post.index < before
            and kills - ask.life >= CRASHES
        ):
            spare.remove(seen_post)
            return True
    return False


def tool_results(records):
    """Each call that the model was shown, with its result."""
    for exchange in records.exchanges:
        results = [text for role, text in exchange.request.messages if role == "tool"]
        for (tool, arguments), result in zip(exchange.request.calls, results, strict=True):
            if not result.startswith("Still running"):  # in a fork's reading of its parent
                yield tool, arguments, result


def _reminders(records):
    found = {}
    for tool, arguments, result in tool_results(records):
        if tool == "add_schedule" and "cheduled" in result:
            _, step, _, name = arguments["text"].split()
            found[step] = result, records.asks[name.upper()]
    return found


def never_repeated(records, visible):
    committed = set().union(*(stored.answers for stored in records.snapshots))
    settled = {}
    for exchange in records.exchanges:
        if earlier := settled.get(exchange.point):
            yield f"{exchange.name} repeats the model call {earlier}, which was committed"
        if exchange.name in committed:
            settled[exchange.point] = exchange.name
    runs = Counter((tool, step) for event, tool, step in records.tally if event == "began")
    for (tool, step), count in runs.items():
        if count > 1 and tool != "look":
            yield f"{tool} ran {count} times for {step}"
        if tool == "deploy" and not records.verdicts.get(step):
            yield f"deploy ran for {step} with no approval"
    for number, kill in enumerate(records.kills):
        for line, (event, tool, step) in enumerate(records.tally):
            if line < kill.tally.start and step not in kill.stored.started:
                yield f"{tool} ran for {step} before its start was stored, at kill {number}"
            if line >= kill.tally.stop and event == "began" and step in kill.stored.finished:
                yield f"{tool} ran again for {step}, whose result was stored"
    yield from _untrue_results(records)


def _untrue_results(records):
    ended = {step for event, _, step in records.tally if event == "ended"}
    for tool, arguments, result in tool_results(records):
        step = step_of(arguments)
        if step and result.startswith("did") and (result.split()[1] != step or step not in ended):
            yield f"the model was told {result!r} of {tool} for {step}, which never ended"
        if step and UNKNOWN in result and (tool == "look" or step not in records.cut_off):
            yield f"the outcome of {tool} for {step} was called unknown with no cause"


def delivered_once(records, visible):
    unmarked = Counter(name for s in visible.all if not s.is_marked for name in s.contents)
    yield from (f"{name} is shown {n} times, unmarked" for name, n in unmarked.items() if n > 1)
    for seen_post in visible.all:
        # Slack streams only in threads.
        blind = seen_post.chat.type == "telegram" or (
            seen_post.chat.type == "slack" and seen_post.post.place.thread
        )
        if seen_post.is_marked and not blind and seen_post.where not in records.unreadable:
            yield f"{seen_post} is marked as a possible repeat, though the platform could tell"
        later = (
            s for s in visible.at(seen_post.chat, seen_post.post.place) if s.index > seen_post.index
        )
        if seen_post.is_unfinished and not any(other.is_marked for other in later):
            yield f"{seen_post} is a preview that was left behind"
    for name, shown in visible.paragraphs.items():
        if any(shown[a].index > shown[b].index for a, b in pairwise(sorted(shown))):
            yield f"the parts of {name} are out of order"
    yield from _surplus_notices(records, visible)
    yield from _surplus_notices_of_outages(records, visible)


def _surplus_notices(records, visible):
    """Notices name no input, so they are counted against their causes."""
    committed = [e for e in records.exchanges if e.covers and e.name in records.at_end.answers]
    unanswered = records.asks.keys() - {exchange.covers[-1] for exchange in committed}
    for notice, causes in ((GAVE_UP, unanswered), (CANNOT_TELL, records.cut_off)):
        count = sum(s.in_full.count(notice) for s in visible.all if not s.is_marked)
        if count > len(causes):
            yield f"{notice!r} is shown {count} times, unmarked, for {len(causes)} causes"


def _surplus_notices_of_outages(records, visible):
    """For each outage, a place hears once of its chats' delay, and once of its runs'."""
    told = Counter(
        (seen_post.where, notice)
        for seen_post in visible.all
        if not seen_post.is_marked
        for notice in re.findall(rf"{DELAYED}\W+\w+|{MODEL_FAILING}", seen_post.in_full)
    )
    for (where, notice), count in told.items():
        if count > len(records.outages):
            yield f"{where} was told {notice!r} {count} times, of {len(records.outages)} outages"


def history_is_valid(records, visible):
    for api, model in records.models.items():
        yield from (f"the {api} API refused a request: {why}" for why in model.violations)
    for exchange in records.exchanges:
        for api, _ in thoughts(json.dumps(exchange.request.body)):
            if api != exchange.api:
                yield f"{exchange.name}, to the {exchange.api} API, held reasoning from {api}"
    for earlier, later in pairwise(records.snapshots):
        sessions = {session for session, _ in later.events}  # a summariser's is deleted whole
        for (session, position), body in earlier.events.items():
            if session in sessions and later.events.get((session, position)) != body:
                yield f"event {position} of session {session} was rewritten"


def private_stays_private(records, visible):
    def mentioned(text):
        names = map(str.upper, re.findall(r"\b[Qq]\d+\b", text))
        return [records.asks[name] for name in names if name in records.asks]

    for exchange in records.exchanges:
        request = exchange.request
        texts = [request.system, str(request.calls), *(text for _, text in request.messages)]
        asks = mentioned(" ".join(texts))
        own = mentioned(" ".join(re.findall(r"secret Q\d+|task T\d+ for q\d+", exchange.said)))
        # A summary's request does not say whose it is, so it must be fit for one of those in it.
        owners = own[-1:] if own and not is_summarising(request.messages[-1][1]) else asks
        leaks = {
            audience: [ask for ask in asks if not _may_reach(ask, audience, records)]
            for audience in {owner.audience for owner in owners}
        }
        for audience in leaks if all(leaks.values()) else ():
            for ask in leaks[audience]:
                yield f"{ask.name}, of {ask.audience}, reached the model for {audience}"
    for chat in records.chats:
        for post in chat.posted:
            for ask in mentioned(" ".join(post.versions)):
                if ask.audience != (chat.type, post.place.chat):
                    yield f"{ask.name}, of {ask.audience}, is in {chat.type} post {post.id}"


def _may_reach(ask, audience, records):
    """A person's DM lists the reminders that they set in a room, and reads their private room."""
    chat, readers = ask.chat, [ask.user] if ask.plan == "remind" else []
    if ask.place.chat == records.staff[chat.type].chat:
        readers = chat.users[:-1]
    return audience in (ask.audience, *((chat.type, chat.dm(user).chat) for user in readers))


def passages_stay_with_their_message(records, visible):
    brought = {}
    for exchange in records.exchanges:
        texts = [text for role, text in exchange.request.messages if role == "user"]
        if is_summarising(texts[-1]):
            continue
        for name, passages in _with_passages(texts):
            if len(passages) > len({edition for _, edition in passages}):
                yield f"{name} came with a passage twice: {passages}"
            if brought.setdefault(name, passages) != passages:
                yield f"{name} came with {brought[name]}, and later with {passages}"
        at_hand = {topic_of(edition) for _, edition in PASSAGE.findall("\n".join(texts))}
        is_due = exchange.point in records.asks and STILL_INDEXING not in texts[-1]
        if is_due and topic_of(exchange.point) not in at_hand:
            yield f"{exchange.name} had no passage for {exchange.point}"
    for seen_post in visible.all:
        for cited, rest in re.findall(r"see (D\d+)(?=(.*))", seen_post.post.text, re.DOTALL):
            if not seen_post.is_unfinished and not re.search(rf"Sources:\s+.*\b{cited}\b", rest):
                yield f"{seen_post} does not list {cited}, which it cites"


def _with_passages(texts):
    """Each input with its passages. Anthropic's API joins messages that follow each other."""
    for text in "[End of the records".join(texts).split("[End of the records"):
        names = re.findall(r"secret (Q\d+)", own_words(text))
        yield from ((name, PASSAGE.findall(text) if name == names[-1] else []) for name in names)


def acts_as_the_asker(records, visible):
    asks = {exchange.name: records.asks.get(exchange.point) for exchange in records.exchanges}
    for step, account in records.tickets.items():
        if account != account_of(asks[step].chat, asks[step].user):
            yield f"the call for {asks[step].name} was made as {account}"
    for tool, arguments, result in tool_results(records):
        if tool == "mcp_call" and not result.startswith(("did", UNKNOWN, "Interrupted")):
            ask = asks[step_of(arguments)]
            excuses = records.excuses[account_of(ask.chat, ask.user)]
            if not any(excuse in result for excuse in excuses):
                yield f"the call for {ask.name} did not go on: {result}"
    yield from (f"{file} holds a token in clear" for file in records.in_clear)
    for exchange in records.exchanges:
        if TOKEN.search(json.dumps(exchange.request.body)):
            yield f"{exchange.name} showed a model a token"
    for seen_post in visible.all:
        chat, post = seen_post.chat, seen_post.post
        if "/connect/" in post.text and post.place not in map(chat.dm, chat.users):
            yield f"{seen_post} shows a link for signing in to a room"


def ratings_are_as_last_given(records, visible):
    stored = {*records.at_end.ratings}
    for thumb, is_on in records.thumbs.items():
        turn = records.at_end.answers.get(thumb.answer, ())
        row = thumb.chat.type, thumb.user, thumb.message, thumb.rating, *turn
        if (row in stored) != is_on and thumb not in records.unsure:
            yield f"the rating {row} was {'lost' if is_on else 'kept, though it was withdrawn'}"
        stored.discard(row)
    yield from (f"no one gave the rating {row}" for row in stored)


PROMISES = {
    1: stored_first_and_counted_once,
    2: answered_in_order,
    3: never_repeated,
    4: delivered_once,
    5: history_is_valid,
    6: private_stays_private,
    7: passages_stay_with_their_message,
    8: acts_as_the_asker,
    9: ratings_are_as_last_given,
}


def breaches(records):
    """By the promise's number. Under 0 is whatever else went wrong."""
    visible = VisiblePosts(records)
    found = {number: sorted({*check(records, visible)}) for number, check in PROMISES.items()}
    found[0] = records.mishaps + [f"{c.type}: {why}" for c in records.chats for why in c.violations]
    return {number: lines for number, lines in found.items() if lines}
