"""What a run found. These models are also the `--json` format."""

from __future__ import annotations

from itertools import groupby
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, computed_field

from chatfuzz.data.tour import share_of

Severity = Literal["error", "warning"]
_LISTED = 5


def listed_rows(rows: list[int]) -> str:
    more = f" and {len(rows) - _LISTED:,} more" if len(rows) > _LISTED else ""
    return f"row{'s' * (len(rows) > 1)} {', '.join(map(str, rows[:_LISTED]))}{more}"


class Side(BaseModel):
    """One prompt, as text and, where there is a tokenizer, as IDs and tokens."""

    label: str
    text: str | None = None
    ids: list[int] | None = None
    tokens: list[str] | None = None
    """The decoded text of each ID."""
    special: list[int] = []
    """Positions in `ids` that hold control tokens."""
    trained: list[int] | None = None
    """Positions in `ids` that are trained, where a mask or labels are at issue."""
    mask: list[tuple[int, int]] | None = None
    """The same as stretches of `text`, each a start and an end, where a template marks them."""

    def trained_text(self) -> list[str] | None:
        """Each stretch that is trained."""
        if self.mask is not None and self.text is not None:
            return [self.text[start:end] for start, end in self.mask]
        if self.trained is None or self.tokens is None:
            return None
        trained = set(self.trained)
        runs = groupby(enumerate(self.tokens), key=lambda token: token[0] in trained)
        return ["".join(text for _, text in run) for is_trained, run in runs if is_trained]


class Evidence(BaseModel):
    """The prompt of a finding's minimal case, and what it should have been where that is known."""

    actual: Side
    expected: Side | None = None
    char: int | None = None
    """The first differing character, or else the place of the damage, in `actual.text`."""
    token: int | None = None
    """The same position in `actual.ids`."""


class Place(BaseModel):
    """Where in the template a finding comes from. Lines and columns count from 1."""

    line: int
    column: int
    source: str
    """The line, or the part of a long line that surrounds the place."""
    start: int = 0
    """The offset of the place in `source`."""
    width: int = 1


class Finding(BaseModel):
    """One root cause, with its minimal case."""

    id: str
    property: str
    severity: Severity
    known: bool = False
    message: str
    """What is wrong."""
    why: str = ""
    """What it breaks: the property's docstring."""
    case: dict[str, Any]
    field: str = ""
    damage: str = ""
    features: list[str] = []
    path: str = "reference"
    covers: list[str] | None = None
    """The places and characters that the damage was seen to reach, where the id does not tell."""
    reason: str | None = None
    """Why a known finding is tolerated."""
    returned: bool = False
    """A regression marked as fixed fails again."""
    count: int = 1
    """How many cases showed it."""
    rows: list[int] | None = None
    """With `--case`, the numbers of all requests that show it, from 1. None do if it is the model's alone."""
    seed: int | None = None
    evidence: Evidence | None = None
    places: list[Place] = []
    """Up to three, the likeliest first."""
    template_file: str | None = None
    """The local file whose lines the places count."""
    remedy: str | None = None
    """What to do about it."""
    patch: str | None = None
    """A verified unified diff that mends it. Only `fix` makes one."""
    reproduce: list[str] = []
    """The arguments of a command that shows it again."""


class Tally(BaseModel):
    """How one property fared. One that never applied has `not_run` set, and has not passed."""

    checked: int = 0
    violated: int = 0
    not_applicable: int = 0
    not_run: str | None = None


class Problem(BaseModel):
    """A failure of the gate that no case is to blame for."""

    kind: Literal["lock", "snapshot", "regression", "unchecked"]
    """`unchecked`: something that was asked for could not be checked, so the run is no pass."""
    name: str
    """The artifact, the snapshot, the regression's id, or the property that was cut short."""
    message: str
    rows: list[int] | None = None
    """With `--case`, the numbers of the requests concerned."""
    evidence: Evidence | None = None


class Coverage(BaseModel):
    """Which branches of the template the cases reached."""

    reached: int
    total: int
    unreached: list[tuple[int, str]] = []
    """Line numbers, each with its source text."""


class Legs(BaseModel):
    """How far the tour through every code point and vocabulary entry has got."""

    subject: str
    """A digest of what it was made through: the template, the tokenizer, the paths and the libraries."""
    vocabulary: int = Field(ge=0, le=2**26)
    lap: int = 1
    """It goes up whenever the tour starts again."""
    completed: int = 0
    """The earlier laps through this same subject."""
    passed: list[int] = []


class News(BaseModel):
    """Something that a long run saw for the first time."""

    seconds: float
    kind: Literal["finding", "branch"]
    name: str


class Exploration(BaseModel):
    """How far a long run has got, and when it last got further."""

    seconds: float
    """Spent on this target."""
    kept: int
    resumed: int
    """The cases that earlier runs had kept."""
    code_branches: int
    """Steps from line to line that a function adapter or parser took in its own modules."""
    tour: Legs
    news: list[News] = []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def code_points(self) -> tuple[int, int]:
        """How many were passed, and how many there are."""
        return share_of("point", self.tour.vocabulary, self.tour.passed)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def vocabulary_entries(self) -> tuple[int, int]:
        return share_of("entry", self.tour.vocabulary, self.tour.passed)


class TargetResult(BaseModel):
    source: str
    family: str | None = None
    error: str | None = None
    cases: int = 0
    seed: int | None = None
    properties: dict[str, Tally] = {}
    findings: list[Finding] = []
    problems: list[Problem] = []
    capabilities: dict[str, str] = {}
    """What the contract declares or the template refuses on purpose."""
    transitions: dict[str, int] = {}
    """Cases by pair of neighbours, such as `user>assistant`; the last role is paired with the mode."""
    coverage: Coverage | None = None
    exploration: Exploration | None = None
    """Only a long run has one."""
    notes: list[str] = []
    """Things to know that fail nothing: ambiguous inference, a changed library version."""

    def failing(self, strict: bool = False) -> list[Finding]:
        return [f for f in self.findings if not f.known and (strict or f.returned or f.severity == "error")]

    def failed(self, strict: bool = False) -> bool:
        return bool(self.error or self.problems or self.has_faults(strict))

    def has_faults(self, strict: bool = False) -> bool:
        """Whether it fails for what was found, and not only for what could not be checked."""
        return bool(self.failing(strict)) or any(problem.kind != "unchecked" for problem in self.problems)


class Report(BaseModel):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    schema_version: Literal[1] = Field(default=1, alias="schema")
    strict: bool = False
    versions: dict[str, str] = {}
    targets: list[TargetResult] = []

    @property
    def exit_status(self) -> int:
        if any(target.error for target in self.targets):
            return 2
        failed = [target for target in self.targets if target.failed(self.strict)]
        return 1 if any(target.has_faults(self.strict) for target in failed) else 2 if failed else 0
