"""What the nightly profile sets up before any test is collected."""

from __future__ import annotations

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.errors import InvalidArgument

from chatfuzz.plugin.options import NIGHTLY

GIVEN_EXAMPLES = 2000


def set_up_nightly(config: pytest.Config) -> None:
    try:
        base = settings.get_profile(NIGHTLY)  # The project has one of its own.
    except InvalidArgument:
        base = settings(
            settings.get_profile("default"),
            max_examples=GIVEN_EXAMPLES,
            deadline=None,
            print_blob=True,
            suppress_health_check=[HealthCheck.too_slow],
        )
    # Under CI=true a new profile inherits `derandomize=True`, and would try the same examples every night.
    settings.register_profile(NIGHTLY, base, derandomize=False)
    settings.load_profile(NIGHTLY)
