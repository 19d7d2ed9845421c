"""Groups like questions by the words that they share, with no model."""

import math
from collections import Counter
from collections.abc import Sequence

from kt_engine.store.search.stems import SMALL_TALK, stems_of

_LONGEST = 500  # characters
_ALIKE = 0.4


def like_questions(questions: Sequence[str]) -> list[list[int]]:
    """Returns the indices of each group's questions, in their order.

    A question joins the group to whose questions it is nearest on average, if it is near enough.
    Nearness is the cosine of their stems, of which the rarer weigh more.
    """
    small_talk = set(stems_of(SMALL_TALK))
    stems = [set(stems_of(question[:_LONGEST])) - small_talk for question in questions]
    uses = Counter(stem for each in stems for stem in each)
    groups: list[tuple[list[int], Counter[str]]] = []
    for index, own in enumerate(stems):
        # The constant keeps a word from counting for little because a few questions all have it.
        weights = {stem: math.log(1 + (len(stems) + 100) / uses[stem]) for stem in own}
        length = math.hypot(*weights.values())
        vector = {stem: weight / length for stem, weight in weights.items()}
        nearness = [
            sum(sums.get(stem, 0) * weight for stem, weight in vector.items()) / len(members)
            for members, sums in groups
        ]
        if max(nearness, default=0) >= _ALIKE:
            members, sums = groups[nearness.index(max(nearness))]
        else:
            groups.append((members := [], sums := Counter()))
        members.append(index)
        sums.update(vector)
    return [members for members, _ in groups]
