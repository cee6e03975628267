"""The TIK operators and their goldens against TensorFlow and PyTorch."""

import numpy as np
import pytest

from ascend_kernels import golden, ops

pytestmark = pytest.mark.extras
RNG = np.random.default_rng(3)


def uniform(*shape, dtype="float32"):
    return RNG.uniform(-1, 1, shape).astype(dtype)


def assert_both_give(expected, name, *inputs, **attrs):
    for module in (golden, ops):  # the golden first: it modifies nothing
        np.testing.assert_allclose(getattr(module, name)(*inputs, **attrs), expected, rtol=1e-5, atol=2e-6)


@pytest.mark.parametrize("shape", [(30,), (30, 5), (30, 2, 65)])
@pytest.mark.parametrize("l1", [0.0, 0.5])
def test_sparse_proximal_adagrad(shape, l1):
    import tensorflow as tf

    var, accum, grad, indices = uniform(*shape), uniform(*shape) + 1.1, uniform(90, *shape[1:]), RNG.integers(0, 30, 90)
    states = tf.Variable(var), tf.Variable(accum)
    tf.raw_ops.ResourceSparseApplyProximalAdagrad(
        var=states[0].handle, accum=states[1].handle, lr=0.1, l1=l1, l2=0.3, grad=grad, indices=indices
    )
    expected = [state.numpy() for state in states]
    assert_both_give(expected, "sparse_apply_proximal_adagrad", var, accum, 0.1, l1, 0.3, grad, indices)


def test_sparse_sgd():
    import tensorflow as tf

    param, values, rows = uniform(30, 7), uniform(90, 7), RNG.integers(0, 30, 90)
    state = tf.Variable(param)
    tf.raw_ops.ResourceScatterSub(resource=state.handle, indices=rows, updates=0.1 * values)
    assert_both_give(state.numpy(), "sgd_dense_param_sparse_grad", param, 0.1, values, rows)


@pytest.mark.parametrize(
    ("momentum", "attrs"),
    [(0.0, {"weight_decay": 0.1}), (0.9, {"dampening": 0.3}), (0.9, {"nesterov": True, "weight_decay": 0.1})],
)
def test_sgd_follows_pytorch_for_five_steps(momentum, attrs):
    import torch

    parameters, accum, stat = uniform(1001), np.zeros(1001, "float32"), np.ones(1001, "float32")
    theirs = torch.tensor(parameters)
    optimizer = torch.optim.SGD([theirs], lr=0.1, momentum=momentum, **attrs)
    for gradient in uniform(5, 1001):
        theirs.grad = torch.tensor(gradient)
        optimizer.step()
        assert_both_give(theirs.numpy(), "sgd", parameters, gradient, 0.1, accum, momentum, stat, **attrs)


def test_the_cell_is_pytorchs_with_a_linear_layer_after_it():
    import torch

    x, h_0, cont = uniform(9, 21, dtype="float16"), uniform(9, 18, dtype="float16"), np.float16([0, 1, 1] * 3)
    w_xh, (w_hh, w_ho), (bias_h, bias_o) = (
        uniform(18, 21, dtype="float16"),
        uniform(2, 18, 18, dtype="float16"),
        uniform(2, 18),
    )
    weights = {"weight_ih": w_xh, "weight_hh": w_hh, "bias_ih": bias_h, "bias_hh": 0 * bias_h}
    cell = torch.nn.RNNCell(21, 18).double().requires_grad_(False)
    cell.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    h_t = cell(torch.tensor(x).double(), torch.tensor(cont[:, None] * h_0).double())
    o_t = torch.nn.functional.linear(
        h_t.half().double(), torch.tensor(w_ho).double(), torch.tensor(bias_o).double()
    ).tanh()
    inputs = x, cont, None, h_0.astype("float32"), w_xh, bias_h, w_hh, w_ho, bias_o
    assert_both_give([o_t.numpy(), h_t.numpy()], "basic_rnn_cell", *inputs, expose_hidden=True)
