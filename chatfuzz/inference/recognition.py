"""Which of the bundled base contracts a template follows."""

from __future__ import annotations

from chatfuzz.contracts.contract import Contract
from chatfuzz.contracts.family import Family, bundled_folder, family_folders, load_family
from chatfuzz.loading.bundle import Bundle
from chatfuzz.rendering.turns import turns_of


def recognise(contract: Contract, bundle: Bundle) -> Family | None:
    """The base that has the same markers, tool syntax and reasoning as an inferred contract, if one does."""
    bases = (load_family(folder) for folder in family_folders(bundled_folder()))
    own = traits(contract, bundle)
    matches = [
        base for base in bases if base.contract.source is None and traits(base.contract, bundle) == own
    ]
    return matches[0] if len(matches) == 1 else None


def traits(contract: Contract, bundle: Bundle) -> dict[str, object]:
    """What makes a format. Fine-tunes differ freely in the rest, such as which histories they refuse."""
    tools, reasoning = contract.tools, contract.reasoning
    turns = {
        role: (turn.open.strip(), turn.close.strip())
        for role, turn in turns_of(contract.bound(bundle.special_tokens)).items()
    }
    return {
        "turns": {role: markers for role, markers in turns.items() if any(markers) and role != "developer"},
        "flag": contract.generation.flag,
        "system": contract.roles.system.policy == "move",
        "tools": tools.supported and (tools.syntax, tools.parallel, tools.call_id),
        "reasoning": (reasoning.field, reasoning.open, reasoning.close),
    }
