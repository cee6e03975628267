"""Every operator as a function of Tensors. The functions are generated source, which MindSpore's compiler can read."""

from __future__ import annotations

import inspect
from typing import Any

from ...catalog import OPERATORS
from ...impl.common.declaration import Operator
from ._routes import route  # noqa: F401  (the generated source calls it)
from ._scratch import define
from ._signature import keywords

_SOURCE = """\
def {name}({parameters}):
    return route()("{name}", ({inputs}), ({attributes}))
"""


def _source(operator: Operator) -> str:
    ports, attrs = (operator.master or operator).inputs, keywords(operator)
    may_be_absent = [port.optional or number >= len(operator.inputs) for number, port in enumerate(ports)]
    parameters = [port.name + "=None" * all(may_be_absent[number:]) for number, port in enumerate(ports)]
    named = [attr.name + ("" if attr.default is None and not attr.counts else f"={attr.default!r}") for attr in attrs]
    return _SOURCE.format(
        name=operator.entry,
        parameters=", ".join([*parameters, *["*"] * bool(named), *named]),
        inputs="".join(f"{port.name}, " for port in ports),
        attributes="".join(f"{attr.name}, " for attr in attrs),
    )


def _define() -> dict[str, Any]:
    define("".join(map(_source, OPERATORS.values())), globals())
    for name, operator in OPERATORS.items():
        globals()[name].__doc__ = f"{operator.type}.\n\n{inspect.getdoc(operator.compute or operator.program)}"
    return {name: globals()[name] for name in OPERATORS}


FUNCTIONS = _define()
