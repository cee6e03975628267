import te.lang.cce as cce
from te import tvm
from te.platform.fusion_manager import fusion_manager
from te.utils import para_check
from te.utils.error_manager import error_manager_vector


@fusion_manager.register("softsign")
def softsign_compute(x, scale, fast):
    below = cce.vadds(cce.vabs(x), 1)
    quotient = cce.vmul(x, cce.vrec(below, 0)) if fast else cce.vdiv(x, below)
    return cce.vmuls(quotient, scale)


@para_check.check_op_params(
    para_check.REQUIRED_INPUT,
    para_check.REQUIRED_OUTPUT,
    para_check.OPTION_ATTR_FLOAT,
    para_check.OPTION_ATTR_BOOL,
    para_check.KERNEL_NAME,
)
def softsign(x, y, scale=1.0, fast=False, kernel_name="softsign"):
    print("building", kernel_name)
    if scale == 0:
        error_manager_vector.raise_err_input_value_invalid(kernel_name, "scale", "not 0", scale)
    data = tvm.placeholder(x["shape"], name="x", dtype=x["dtype"])
    result = softsign_compute(data, scale, fast)
    with tvm.target.cce():
        schedule = cce.auto_schedule(result)
    cce.cce_build_code(schedule, {"name": kernel_name, "tensor_list": [data, result]})


def golden(x, scale):
    return scale * x / (1 + abs(x))
