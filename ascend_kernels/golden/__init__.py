"""NumPy float64 references, one for each operator, by family. They share no code with the kernels."""

import importlib
import pkgutil

from ._reference import Golden

_GOLDENS = {
    name: value
    for family in pkgutil.iter_modules(__path__)
    for name, value in vars(importlib.import_module(f"{__name__}.{family.name}")).items()
    if isinstance(value, Golden)
}
__all__ = sorted(_GOLDENS)


def __getattr__(name: str) -> Golden:
    if name not in _GOLDENS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _GOLDENS[name]


def __dir__() -> list[str]:
    return __all__
