"""The turns that wait for the operator's review, and all that can be done about them."""

import secrets
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from kt_engine.config.hints import nearest
from kt_engine.errors import InvalidRequestError, NotFoundError
from kt_engine.library.evals.recorded import recorded_turn
from kt_engine.session.events import MessageHeard, ModelAnswered, TurnFinished
from kt_engine.session.parties import PrincipalId, SessionId
from kt_engine.store.database import Statement
from kt_engine.store.store import Store
from kt_engine.util.text import well_formed
from kt_engine.util.threads import in_thread
from kt_gateway.db.answers import AnswerTable, WrittenAnswer
from kt_gateway.db.marked_turns import MarkedTurns
from kt_gateway.db.reviews import Flag, Reason, ReviewTable, TurnKey
from kt_gateway.review.grouping import like_questions

MOST_FLAGS = 500
LONGEST_QUESTION, LONGEST_ANSWER = 120, 3000
LABELS: Mapping[Reason, str] = {
    "disliked": "👎",
    "retried": "retried",
    "failed": "failed",
    "handed_over": "handed over",
    "no_knowledge": "no knowledge",
}


@dataclass(frozen=True, slots=True)
class FlaggedTurn:
    key: TurnKey
    at: float
    """When it was last flagged."""
    reasons: Mapping[Reason, int]
    asker: str
    question: str
    reply: str
    error: str


@dataclass(frozen=True, slots=True)
class QuestionGroup:
    """One creature's turns whose questions are alike, the latest first."""

    creature: str
    turns: Sequence[FlaggedTurn]

    @property
    def ids(self) -> list[str]:
        return [turn.key.id for turn in self.turns]

    @property
    def reasons(self) -> Counter[Reason]:
        return sum((Counter(turn.reasons) for turn in self.turns), Counter())


@dataclass(frozen=True, slots=True)
class ReviewList:
    groups: Sequence[QuestionGroup]
    """The largest group comes first."""
    has_more: bool
    """Whether older turns wait too, which come up once these have been dealt with."""


class ReviewQueue:
    """Studio and the command line both work through this. A turn is named by its `TurnKey.id`."""

    def __init__(self, store: Store, creatures: Collection[str]) -> None:
        self._store = store
        self._creatures = creatures
        self._table = ReviewTable(store)
        self._answers = AnswerTable(store.database)

    async def waiting(
        self, creature: str | None = None, reason: Reason | None = None
    ) -> ReviewList:
        if creature:
            self._require(creature)
        flags = await self._table.waiting(creature, reason, MOST_FLAGS + 1)
        by_turn: dict[TurnKey, list[Flag]] = defaultdict(list)
        for flag in sorted(flags[:MOST_FLAGS], key=lambda flag: -flag.at):
            by_turn[flag.turn].append(flag)
        by_creature: dict[str, list[FlaggedTurn]] = defaultdict(list)
        for own in by_turn.values():
            by_creature[own[0].creature].append(await self._read(own))
        groups = [
            QuestionGroup(name, [turns[index] for index in alike])
            for name, turns in by_creature.items()
            for alike in await in_thread(partial(like_questions, [t.question for t in turns]))
        ]
        groups.sort(key=lambda g: (-len(g.turns), -g.reasons["disliked"], -g.turns[0].at))
        return ReviewList(groups, has_more=len(flags) > MOST_FLAGS)

    async def dismiss(self, ids: Iterable[str]) -> None:
        """A turn comes back if it is flagged again, as by someone else's thumb."""
        await self._store.database.commit(*await self._closing(ids))

    async def keep(self, ids: Iterable[str]) -> None:
        """Keeps the turns as test cases, and takes them off the queue."""
        rows, marks = [], MarkedTurns(self._store)
        for id in ids:
            turn, asker = await self._find(id)
            if not await recorded_turn(self._store, turn.session, turn.position):
                raise InvalidRequestError(
                    f"the turn `{id}` was stopped, refused or has not finished, so it cannot be"
                    " replayed. Write a case for its question, and dismiss it"
                )
            rows += [marks.mark(turn.session, turn.position, asker), *self._table.close(turn)]
        await self._store.database.commit(*rows)

    async def answer(
        self, creature: str, question: str, text: str, ids: Iterable[str] = ()
    ) -> WrittenAnswer:
        """Adds to a creature's knowledge, and takes the turns that it answers off the queue.

        Nothing of those turns is published, since anyone who can talk to the creature may see it.
        """
        self._require(creature)
        question = _checked("question", " ".join(question.split()), LONGEST_QUESTION)
        text = _checked("answer", text.replace("\r\n", "\n").strip(), LONGEST_ANSWER)
        written = WrittenAnswer(
            secrets.token_hex(4), creature, question, text, self._store.clock.now()
        )
        same = [
            old for old in await self.answers(creature) if old.question.lower() == question.lower()
        ]
        replaced = [row for old in same for row in self._answers.remove(old)]
        closed = await self._closing(ids)
        await self._store.database.commit(*replaced, *self._answers.add(written), *closed)
        return written

    async def answers(self, creature: str | None = None) -> list[WrittenAnswer]:
        if creature:
            self._require(creature)
        return await self._answers.all(creature)

    async def remove_answer(self, id: str) -> None:
        for answer in await self.answers():
            if answer.id == id:
                await self._store.database.commit(*self._answers.remove(answer))
                return
        raise NotFoundError(f"there is no answer `{id[:100]}`. It may have been removed already")

    def _require(self, creature: str) -> None:
        if creature not in self._creatures:
            hint = nearest(creature, self._creatures)
            raise NotFoundError(f"there is no creature `{creature[:100]}`. {hint}")

    async def _read(self, flags: Sequence[Flag]) -> FlaggedTurn:
        turn, asker, said, reply, error = flags[0].turn, "", [], "", ""
        for event in await self._store.log.exchange(turn.session, turn.position):
            match event:
                case MessageHeard(message=message):
                    asker = asker or message.sender.name
                    said.append(message.text[message.quoted :].strip())
                case ModelAnswered(withheld=False) as answer:
                    reply = answer.text or reply
                case TurnFinished() as end:
                    reply, error = reply or end.partial, end.error
        reasons = {flag.reason: flag.count for flag in flags}
        return FlaggedTurn(turn, flags[0].at, reasons, asker, "\n".join(said), reply, error)

    async def _closing(self, ids: Iterable[str]) -> list[Statement]:
        return [row for id in ids for row in self._table.close((await self._find(id))[0])]

    async def _find(self, id: str) -> tuple[TurnKey, PrincipalId]:
        session, _, position = well_formed(id).rpartition(":")
        if position.isdecimal() and len(position) < 18:
            turn = TurnKey(SessionId(session), int(position))
            start = await self._store.log.turn_at(turn.session, turn.position)
            if start and start.position == turn.position:
                return turn, start.principal.id
        raise NotFoundError(
            f"there is no turn `{id[:100]}`. It may have been erased. List them again"
        )


def _checked(name: str, text: str, longest: int) -> str:
    if not text:
        raise InvalidRequestError(f"the {name} is empty. Write it in your own words")
    if len(text) > longest:
        raise InvalidRequestError(f"the {name} has {len(text):,} characters. Cut it to {longest:,}")
    return well_formed(text)
