"""What `mutate` found. These models are also its `--json` format."""

from __future__ import annotations

from collections import Counter
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, computed_field

from chatfuzz.data.results import Evidence, Severity
from chatfuzz.properties.layout import layout_as_declared

Status = Literal["caught", "survived", "no_witness", "invalid", "lost"]


class Catch(BaseModel):
    """The first new error that a mutant brought, or else its first new warning."""

    id: str
    property: str
    severity: Severity


class Witness(BaseModel):
    """A case on which a mutant and the original differ."""

    case: dict[str, Any]
    accepted: bool
    """The contract accepts the case."""
    evidence: Evidence


class MutantResult(BaseModel):
    operator: str
    kind: str
    template: str | None = None
    """The edited template's name; none for a fault in the adapter."""
    line: int | None = None
    old: str = ""
    new: str = ""
    status: Status
    """Only `caught` and `survived` count. `invalid` does not compile, and `lost` ended its worker."""
    caught_by: Catch | None = None
    witness: Witness | None = None
    """A survivor's, reduced."""
    error: str | None = None


class MutationResult(BaseModel):
    source: str
    family: str | None = None
    error: str | None = None
    seed: int = 0
    possible: int = 0
    """How many mutants there are, of which `mutants` is a sample."""
    witness_cases: int = 0
    open_findings: list[str] = []
    """The original's own, which catch nothing."""
    mutants: list[MutantResult] = []

    def having(self, *statuses: Status) -> list[MutantResult]:
        return [mutant for mutant in self.mutants if mutant.status in statuses]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def totals(self) -> dict[str, int]:
        catches = [mutant.caught_by for mutant in self.mutants if mutant.caught_by]
        return {
            "counted": len(self.having("caught", "survived")),
            "caught": len(catches),
            "caught_by_properties": sum(catch.property != layout_as_declared.name for catch in catches),
            "caught_only_by_approved_template": sum(
                catch.property == layout_as_declared.name for catch in catches
            ),
            "caught_as_error": sum(catch.severity == "error" for catch in catches),
            "survived": len(self.having("survived")),
        }

    @computed_field  # type: ignore[prop-decorator]
    @property
    def by_property(self) -> dict[str, int]:
        return dict(Counter(m.caught_by.property for m in self.mutants if m.caught_by).most_common())


class MutationReport(BaseModel):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    schema_version: Literal[1] = Field(default=1, alias="schema")
    versions: dict[str, str] = {}
    targets: list[MutationResult] = []

    @property
    def exit_status(self) -> int:
        if any(target.error or target.having("lost") for target in self.targets):
            return 2
        return int(any(target.having("survived") for target in self.targets))
