"""Keep transformers' and the Hub's messages out of our output."""

from __future__ import annotations

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache


@contextmanager
def quiet() -> Iterator[None]:
    """Silence logs and warnings for a while. Setting `TRANSFORMERS_VERBOSITY` lets them through."""
    if os.environ.get("TRANSFORMERS_VERBOSITY"):
        yield
        return
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)


@cache
def import_transformers() -> None:
    """Call this before any import of transformers, which otherwise reports that PyTorch is missing."""
    # Prompts are encoded one at a time, and a tokenizer that has used its threads warns at every fork.
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
    with quiet():
        from transformers import PreTrainedTokenizerFast  # noqa: F401
