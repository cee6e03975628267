from impl.util import util_select_op_base
from impl.util.platform_adapter import (
    OpPatternMode,
    classify,
    para_check,
    register_operator,
    register_operator_compute,
    shape_util,
    tbe,
    tvm,
)

from . import SLOPE
from .shared.gates import gate


def op_select_format(*args):
    return util_select_op_base.get_dynamic_param_in_json(args)


@register_operator_compute("Gated", support_fusion=True, support_bfp16=True)
def gated_compute(x, g, y):
    shape = shape_util.broadcast_shapes(x.shape, g.shape)[2]
    return tbe.vmul(tbe.broadcast(x, shape), tbe.broadcast(gate(g, SLOPE), shape))


@register_operator("Gated")
@para_check.check_op_params(para_check.REQUIRED_INPUT, para_check.REQUIRED_INPUT, para_check.REQUIRED_OUTPUT)
def gated(x, g, y):
    schedules, tensors = [], []
    for case in classify([x, g], OpPatternMode.ELEWISE_WITH_BROADCAST):
        with tbe.compute():
            inputs = [tvm.placeholder(shape, x["dtype"]) for shape in shape_util.variable_shape(case)]
            tensors.append([*inputs, gated_compute(*inputs, y)])
        with tvm.target.cce():
            schedules.append(tbe.auto_schedule(tensors[-1][-1]))
    tbe.build(schedules, {"name": "gated", "tensor_list": tensors})
