"""Every operator as a function of MindSpore Tensors, and optimizers that drop in for `mindspore.nn`'s.

The functions take the arguments of `ascend_kernels.ops`. On a CPU the kernels run in the embedded simulator; on Ascend
they are the installed package's.
"""

import contextlib
import io
from typing import TYPE_CHECKING, Any

from mindspore import Tensor as _Tensor

from . import optimizers
from ._functions import FUNCTIONS
from .optimizers import *  # noqa: F403

globals().update(FUNCTIONS)
__all__ = [*FUNCTIONS, *optimizers.__all__]

# MindSpore 2.10 looks for NumPy 1 once, when it first tries to match an argument. Under NumPy 2 that prints a traceback
# and can fail the call, which might be one of a gradient's. This wrong call takes the blow, and touches no device.
with contextlib.redirect_stderr(io.StringIO()), contextlib.suppress(TypeError, ImportError, SystemError):
    _Tensor(1.0).mul(object())

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...
