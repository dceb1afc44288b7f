"""What a difference means for those who send requests."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, get_args

from chatfuzz.compare.difference import Difference, Level
from chatfuzz.data.damage import Damage
from chatfuzz.data.features import is_ordinary, rarity
from chatfuzz.data.results import Finding

Group = Literal["breaks clients", "changes ordinary prompts", "changes rare prompts", "fixed"]
GROUPS: tuple[Group, ...] = get_args(Group)


class Change(Finding):
    group: Group


def urgency(change: Change) -> tuple[int, bool, int]:
    """In each group, the form of calls comes first, and then the most ordinary request."""
    return GROUPS.index(change.group), change.property != "same_calls", rarity(change.features)


def group_of(differences: Sequence[Difference], level: Level, features: frozenset[str]) -> Group:
    """A client breaks if its request now fails or loses text, or if the model's calls take another form.

    Templates keep or drop earlier reasoning by design, so that is a change of the prompt and no more.
    """
    names = [d.name for d in differences if not d.name.startswith("reasoning ")]
    lost = any(name.endswith((" removed", " to lost", " to truncated")) for name in names)
    regained = any(name.endswith(" added") or " lost to " in name for name in names)
    kinds = {difference.damage for difference in differences}
    if Damage.REFUSED in kinds or lost:
        return "breaks clients"
    if Damage.ACCEPTED in kinds or regained:
        return "fixed"
    if level == "calls" or "control tokens" in names:
        return "breaks clients"
    return "changes ordinary prompts" if is_ordinary(features) else "changes rare prompts"
