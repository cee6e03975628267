"""The files that MindSpore must be able to open. They lie in a private folder that goes with the process."""

from __future__ import annotations

import functools
import itertools
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

_NUMBERS = itertools.count()


@functools.cache
def _folder(process: int) -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="ascend_kernels_", dir=os.environ.get("MS_CUSTOM_AOT_WHITE_LIST"))


def new_file(suffix: str) -> Path:
    return Path(_folder(os.getpid()).name, f"{next(_NUMBERS)}{suffix}")


def define(source: str, scope: dict[str, Any]) -> None:
    """Run generated source. MindSpore compiles a function from its file."""
    file = new_file(".py")
    file.write_text(source)
    exec(compile(source, file, "exec"), scope)


@functools.cache
def wrapper(wrapped: str, parameters: str, body: str, module: str) -> Callable[[Any], Any]:
    """A decorator: its result has `parameters`, and runs `body` with the names of `module` and with `wrapped`."""
    scope = dict(vars(sys.modules[module]))
    define(f"def wrap({wrapped}):\n    def wrapper({parameters}):\n        {body}\n    return wrapper\n", scope)
    return scope["wrap"]
