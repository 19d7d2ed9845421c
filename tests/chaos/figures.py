"""What a round came to, which shows whether its kills met any work."""

import re
from collections import Counter

from tests.chaos.documents import PASSAGE
from tests.chaos.posts import DELAYED, GAVE_UP, VisiblePosts
from tests.chaos.promises import tool_results
from tests.chaos.records import RECALLED
from tests.chaos.stored import UNDER_WAY


def figures(records):
    visible, counts = VisiblePosts(records), Counter(kills=len(records.kills))
    for kill in records.kills:
        found = [name for name in (*UNDER_WAY, "tools") if kill.stored.work[name]]
        counts.update(f"kills with {name} under way" for name in found)
        counts["kills with any work under way"] += bool(found)
    counts.update(f"inputs by {ask.source}" for ask in records.asks.values())
    counts.update({f"faults: {who}, {what}": n for (who, what), n in records.faults.items()})
    counts.update(
        {
            "model requests": len(records.exchanges),
            "tool runs": sum(event == "began" for event, *_ in records.tally),
            "tools cut off": len(records.cut_off),
            "turns recovered": records.at_end.work["turn_recovered"],
            "compactions": records.at_end.work["compacted"],
            "approvals answered": len(records.verdicts),
            "posts": len(visible.all),
            "posts that were edited": sum(len(s.post.versions) > 1 for s in visible.all),
            "notices of giving up": sum(s.in_full.count(GAVE_UP) for s in visible.all),
            "outages that the gateway recorded": len(records.outages),
            "turns delayed": records.at_end.work["delayed"],
            "answers with sources": sum("Sources:" in s.post.text for s in visible.all),
            "waits for a sign-in": records.at_end.work["waits for a sign-in"],
            "calls as a person": len(records.tickets),
            "thumbs": len(records.thumbs),
            "thumbs withdrawn": sum(not is_on for is_on in records.thumbs.values()),
            "thumbs that must be as last given": len(records.thumbs.keys() - records.unsure),
            "probes": records.probes,
            "notices of delay": sum(s.in_full.count(DELAYED) for s in visible.all),
            "digests": sum(bool(re.match(r"\**\d+ posts", s.post.text)) for s in visible.all),
        }
    )
    messages = {
        text for e in records.exchanges for role, text in e.request.messages if role == "user"
    }
    counts["messages with recalled turns"] = sum(RECALLED in text for text in messages)
    counts["messages with passages"] = sum(bool(PASSAGE.search(text)) for text in messages)
    counts.update({f"sign-ins {outcome}": n for outcome, n in records.sign_ins.items()})
    counts.update(f"ratings stored from {account}" for account, *_ in records.at_end.ratings)
    for tool, arguments, result in tool_results(records):
        if tool == "read_chat":
            where = "another chat" if "chat" in arguments else "its own chat"
            outcome = "refused" if "Not read" in result else "read"
            counts[f"results shown of read_chat for {where}: {outcome}"] += 1
    counts.update(f"marked repeats on {s.chat.type}" for s in visible.all if s.is_marked)
    return counts
