"""Fast, accurate CANN operators for Ascend NPUs, and a simulator that runs them on any CPU."""

__version__ = "0.1.0"

from .sim.session import standins as _standins

with _standins():
    from .impl.common import cann as _cann  # noqa: F401
