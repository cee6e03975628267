"""Looks up a name as users type it."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping
from typing import TypeVar

T = TypeVar("T")


def choose(kind: str, name: str, choices: Mapping[str, T]) -> T:
    """The choice called `name`, whatever its letter case and surrounding spaces. A near miss is suggested."""
    if not isinstance(name, str):
        raise TypeError(f"the {kind} must be given by name, not as {name!r}")
    spellings = {spelling.lower(): spelling for spelling in choices}
    typed = name.strip().lower()
    if typed in spellings:
        return choices[spellings[typed]]
    message = f"unknown {kind} {name!r}"
    for near in difflib.get_close_matches(typed, spellings, n=1, cutoff=0.5):
        message += f"; did you mean {spellings[near]}?"
    if len(choices) <= 16:
        message += f" (one of {', '.join(choices)})"
    raise ValueError(message)


def split(words: Iterable[str]) -> list[str]:
    """The names in any mix of lists with commas and spaces."""
    names = " ".join(words).replace(",", " ").split()
    if not names:
        raise ValueError("a list of names is empty")
    return names
