"""Groups like questions by the words that they share, with no model."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

from kt_engine.store.search.stems import small_talk_stems, stems_of

_LONGEST = 500  # characters
_ALIKE = 0.4


def like_questions(questions: Sequence[str]) -> list[list[int]]:
    """Returns the indices of each group's questions, in their order.

    A question joins the group to whose questions it is nearest on average, if it is near enough.
    Nearness is the cosine of their stems, of which the rarer weigh more.
    """
    stems = [set(stems_of(question[:_LONGEST])) - small_talk_stems() for question in questions]
    uses = Counter(stem for each in stems for stem in each)
    groups: list[list[int]] = []
    sums: dict[str, dict[int, float]] = defaultdict(dict)  # a stem's weight in each group
    for index, own in enumerate(stems):
        # The constant keeps a word from counting for little because a few questions all have it.
        weights = {stem: math.log(1 + (len(stems) + 100) / uses[stem]) for stem in own}
        length = math.hypot(*weights.values())
        nearness = [0.0] * len(groups) + [_ALIKE]  # The last stands for a group of its own.
        for stem, weight in weights.items():
            for group, total in sums[stem].items():
                nearness[group] += weight / length * total / len(groups[group])
        if (nearest := nearness.index(max(nearness))) == len(groups):
            groups.append([])
        groups[nearest].append(index)
        for stem, weight in weights.items():
            sums[stem][nearest] = sums[stem].get(nearest, 0) + weight / length
    return groups
