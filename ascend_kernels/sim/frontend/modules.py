"""Lays the stand-in out under CANN's module names."""

from __future__ import annotations

import functools
from types import ModuleType
from typing import Any

from .. import tik
from . import (
    arithmetic,
    casts,
    classify,
    composites,
    expr,
    legacy,
    platform,
    reductions,
    register,
    schedule,
    select,
    shape_util,
    tensor,
)


def _pick(module: Any, names: str) -> dict[str, Any]:
    return {name: getattr(module, name) for name in names.split()}


_DSL = {
    **_pick(arithmetic, "vexp vabs vnot vsignbit vadd vsub vmul vmax vmin vand vor vadds vmuls vmaxs vmins"),
    **_pick(arithmetic, "vaxpy vmla vmadd vmaddrelu broadcast"),
    **_pick(composites, "vrec vdiv vsqrt vrsqrt vlog vmod vrelu vaddrelu vsubrelu vlrelu clip cast_to"),
    **_pick(casts, "floor ceil round trunc round_half_up"),
    **_pick(select, "vcmp vsel vcmpsel vlogic"),
    **_pick(reductions, "reduce_sum reduce_prod reduce_max reduce_min tuple_sum"),
    **_pick(classify, "classify compute"),
    **_pick(schedule, "auto_schedule build"),
}
_PLATFORM = platform.CONSTANTS | _pick(
    platform, "get_soc_spec api_check_support intrinsic_check_support set_current_compile_soc_info"
)
_MEMBERS: dict[str, dict[str, Any]] = {
    "tbe.dsl": _DSL,
    "tbe.tvm": _pick(tensor, "placeholder Tensor") | _pick(expr, "const convert"),
    "tbe.tvm.target": _pick(platform, "cce"),
    "tbe.common.platform": _PLATFORM,
    "tbe.common.context": _pick(platform, "get_context"),
    "tbe.common.context.op_context": _pick(platform, "get_context OpContext"),
    "tbe.common.buildcfg": _pick(platform, "build_config"),
    "tbe.common.register": _pick(
        register, "register_operator register_op_compute register_param_generalization get_operator get_op_compute"
    ),
    "tbe.common.utils.shape_util": _pick(shape_util, " ".join(shape_util.__all__)),
    "te.lang.cce": legacy.FUNCTIONS,
    "te.platform": _PLATFORM,
}


@functools.cache
def cann_modules() -> dict[str, ModuleType]:
    """Every module of `te` and `tbe`, by its full name."""
    modules: dict[str, ModuleType] = {}

    def place(name: str, module: ModuleType | None = None) -> ModuleType:
        if name not in modules:
            modules[name] = module or ModuleType(name)
            vars(modules[name]).setdefault("__path__", [])
            parent, _, child = name.rpartition(".")
            if parent:
                setattr(place(parent), child, modules[name])
        return modules[name]

    for name, members in _MEMBERS.items():
        vars(place(name)).update(members)
    place("te.tvm", modules["tbe.tvm"])
    place("tbe.tik", tik)
    place("te.tik", tik)
    return modules
