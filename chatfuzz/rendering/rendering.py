"""One case under one subject. Everything is computed on first use, and once."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from chatfuzz.data.case import REASONING_FIELDS, Case
from chatfuzz.data.errors import Refusal
from chatfuzz.data.features import features_of
from chatfuzz.data.shapes import canonical
from chatfuzz.loading.reference import Failure
from chatfuzz.rendering.alignment import Alignment, align
from chatfuzz.rendering.located import Located
from chatfuzz.rendering.twin import Twin, mark

if TYPE_CHECKING:
    from chatfuzz.rendering.subject import Subject
    from chatfuzz.serving.served import Served

T = TypeVar("T")


class NotApplicable(Exception):
    """A property has nothing to say about a case. The message is the reason."""


class once(Generic[T]):
    """`functools.cached_property` without the lock that Python 3.11 takes on each first use."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> T:
        value = instance.__dict__[self.compute.__name__] = self.compute(instance)
        return value


class Rendering:
    """Asking for something that this case does not have raises NotApplicable."""

    read: Served | None = None
    """What the property that is being asked has read of the adapter."""

    def __init__(self, subject: Subject, case: Case) -> None:
        self.subject = subject
        self.contract = subject.contract
        self.case = case

    def shared(self, key: object, compute: Callable[[], T]) -> T:
        """What several properties need of this case, and only the first should pay for."""
        results = vars(self).setdefault("_shared", {})
        if key not in results:
            try:
                results[key] = compute()
            except NotApplicable as declined:
                results[key] = declined.with_traceback(None)
        if isinstance(results[key], NotApplicable):
            raise NotApplicable(*results[key].args)
        return cast(T, results[key])

    def variant(self, case: Case) -> Rendering:
        """Another case under the same subject."""
        return Rendering(self.subject, case)

    @once
    def refusal(self) -> Refusal | None:
        """Why the contract does not accept the case."""
        if (
            self.case.continue_final_message in REASONING_FIELDS
            and not self.subject.reference.continues_fields
        ):
            return Refusal(len(self.case.messages) - 1, "library", "this transformers only continues content")
        return self.contract.refusal(self.case)

    @once
    def features(self) -> frozenset[str]:
        return features_of(self.case, self.contract.signs)

    @once
    def outcome(self) -> str | Failure:
        """The reference's prompt, or why there is none."""
        return self.subject.prompt(self.case)

    @once
    def text(self) -> str:
        if isinstance(self.outcome, Failure):
            raise NotApplicable("the template gave no prompt")
        return self.outcome

    @once
    def ids(self) -> list[int]:
        """What `apply_chat_template(tokenize=True)` returns."""
        if self.subject.bundle.tokenizer is None:
            raise NotApplicable("there is no tokenizer")
        ids = self.subject.reference.ids_of(self.case, self.text)
        if isinstance(ids, Failure):
            raise NotApplicable("the template gave no prompt")
        return ids

    @property
    def served(self) -> Served:
        """The adapter's own `text` and `ids`. A violation of a property that reads it is the adapter's."""
        make = self.subject.served
        if make is None:
            raise NotApplicable("there is no adapter")
        self.read = self.shared(make, lambda: make(self))
        return self.read

    @once
    def _converted(self) -> tuple[Rendering | None, dict[str, int | None]]:
        case, shapes = canonical(self.case, self.contract.usual)
        if shapes and self.case.origin:
            case = case.coming_from(self.case.origin)
        return (self.variant(case) if shapes else None), shapes

    @property
    def canonical(self) -> Rendering:
        """The same request in the wire shapes that the template is written for."""
        return self._converted[0] or self

    @property
    def shapes(self) -> dict[str, int | None]:
        """The other wire shapes that the case uses, each with the first message that does."""
        return self._converted[1]

    @once
    def twin(self) -> Twin:
        return mark(self.case, self.contract)

    @once
    def located(self) -> Located:
        """Where the twin's fields stand in the twin's prompt."""
        located = self.subject.locate(self.twin)
        if isinstance(located, Failure):
            raise NotApplicable("the template gave no prompt for the marked twin")
        return located

    @once
    def frame(self) -> Located:
        """`located`, for judging markers: not where the text itself holds some, or switches the format."""
        if self.twin.switched:
            raise NotApplicable("the text holds a switch")
        return self.located

    @once
    def alignment(self) -> Alignment:
        return align(self.text, self.located, self.twin.fields, self.contract)

    def real_position(self, char: int) -> int:
        """The place in the real prompt that answers to a place in the twin's."""
        anchors, starts = self.located.anchors, self.alignment.starts
        for anchor, start in zip(anchors, starts, strict=False):
            if anchor.start >= char:
                return max(0, start - (anchor.start - char))
        return max(0, len(self.text) - (len(self.located.text) - char))
