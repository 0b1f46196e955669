"""Runs a test on each of the corpus's recordings."""

from collections.abc import Callable
from pathlib import Path

import pytest

from harness.places import CORPUS


def cases(*patterns: str, keep: Callable[[Path], object] = bool) -> pytest.MarkDecorator:
    """Without the corpus there is still one case, so that the skip has a name."""
    found = [path for pattern in patterns for path in sorted(CORPUS.glob(pattern)) if keep(path)]
    return pytest.mark.parametrize("case", [str(p.relative_to(CORPUS)) for p in found] or ["none"])
