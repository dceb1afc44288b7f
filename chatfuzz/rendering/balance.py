"""Follow the turn markers through a prompt of which nothing is known but its text."""

from __future__ import annotations

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.damage import Damage
from chatfuzz.rendering.turns import closers_of, turns_of
from chatfuzz.rendering.twin import any_of, contains_any


def turn_markers(contract: Contract) -> dict[str, bool]:
    """Each marker, and whether it opens a turn."""
    turns = [turn for role, turn in turns_of(contract).items() if role != "tool"]
    closers = {closer: False for turn in turns for closer in closers_of(turn)}
    result = contract.turns.tool
    # Results may stand in a user's turn, inside markers of their own.
    if result and not contains_any(result.open, filter(None, (turn.open.strip() for turn in turns))):
        closers |= dict.fromkeys(closers_of(result), False)
        turns.append(result)
    return closers | {turn.open.strip(): True for turn in turns if turn.open.strip()}


def imbalances(text: str, contract: Contract) -> set[tuple[str, Damage]]:
    """Each marker that lacks its other half. Some formats have such markers by design."""
    opens = turn_markers(contract)
    pieces = any_of(tuple(opens)).split(text)
    flaws = set()
    previous = None
    for between, marker in zip(pieces[::2], pieces[1::2], strict=False):
        inside = previous is not None and opens[previous]
        if marker == previous and not between.strip():
            flaws.add((marker, Damage.OPENED_TWICE if opens[marker] else Damage.CLOSED_TWICE))
        elif previous is not None and inside and opens[marker]:
            flaws.add((previous, Damage.UNCLOSED))
        elif not inside and not opens[marker]:
            flaws.add((marker, Damage.UNOPENED))
        previous = marker
    if previous is not None and opens[previous]:
        flaws.add((previous, Damage.UNCLOSED))
    return flaws


def ends_in(text: str, opener: str, contract: Contract) -> bool:
    """Whether this opener is the last marker."""
    return any_of(tuple(turn_markers(contract))).findall(text)[-1:] == [opener]
