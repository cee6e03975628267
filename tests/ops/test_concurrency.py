"""Threads, forks, and hosts with other cores and vector widths."""

import os
import platform
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from ascend_kernels import ops, target


def run_python(source, **environment):
    command = [sys.executable, "-W", "ignore", "-c", textwrap.dedent(source)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=200)


def test_threads_keep_their_own_targets():
    x = np.full(300_000, 3e38, "float32")

    def work(soc):
        with target(soc):
            return {float(value) for _ in range(40) for value in np.unique(ops.add_n([x, x]))}

    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(work, ["Ascend910B2", "Ascend910A"] * 3))
    assert results == [{np.inf}, {float(np.finfo("float32").max)}] * 3


def test_a_forked_child_computes_and_exits():
    finished = run_python(
        """
        import os, sys, threading, time, numpy as np
        from ascend_kernels import ops
        x = np.linspace(-9, 9, 1_000_000, dtype="float32")
        expected = ops.atan(x)
        threading.Thread(target=lambda: [ops.atan(x) for _ in range(300)]).start()
        for _ in range(3):
            time.sleep(0.01)
            if (child := os.fork()) == 0:
                sys.exit(int((ops.atan(x) != expected).any() or ops.relu(x).min() != 0))
            print(os.waitpid(child, 0)[1])
        """,
        ASCEND_KERNELS_THREADS="3",
    )
    assert (finished.returncode, finished.stdout.split()) == (0, ["0"] * 3), finished.stderr


DIGESTS = """
    import hashlib, numpy as np
    from ascend_kernels import ops, target
    rng = np.random.default_rng(0)
    patterns = np.frombuffer(rng.bytes(1_200_008), "float32")
    halves = np.tile(np.arange(1 << 16, dtype="uint16"), 4)
    g, x = rng.normal(size=(2, 9001, 37)).astype("float32")

    def show(*results):
        for y in results:
            print(hashlib.sha256(np.where(y != y, np.zeros_like(y), y).tobytes()).hexdigest(), (y != y).sum())

    for values in (patterns, halves.view("float16"), halves.view("bfloat16")):
        show(ops.asinh(values), ops.acosh_grad(values, values[::-1]), *ops.relu_v2(values[: values.size // 8 * 8]))
    with target("Ascend310"):
        show(ops.rsqrt(patterns), ops.atan(halves.view("float16")))
    show(*ops.apply_adam_d(g.copy(), x.copy(), g * g, 0.9, 0.99, 0.01, 0.9, 0.99, 1e-8, x))
    show(*ops.fake_quant_with_min_max_vars_gradient(g, x, -0.5, 0.7))
    show(*ops.fake_quant_with_min_max_vars_per_channel_gradient(g, x, -abs(x[0]), abs(x[1])))
    show(ops.lars_v2(g, x, 0.01, 0.1))
    show(*ops.sparse_apply_proximal_adagrad(g.copy(), g * g, 0.1, 0.01, 0.01, x, rng.integers(0, 9001, 9001)))
    w = rng.normal(size=(37, 37)).astype("float16")
    show(*ops.basic_rnn_cell(x[:70].astype("float16"), None, None, None, w, g[0], None, w, g[1]))
"""
ON_X86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86 CPU")


@pytest.fixture(scope="module")
def digests_on_one_thread():
    finished = run_python(DIGESTS, ASCEND_KERNELS_THREADS="1")
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


@pytest.mark.parametrize(
    "environment",
    [
        pytest.param({"ASCEND_KERNELS_THREADS": "5"}, id="5 threads"),
        pytest.param({"ASCEND_KERNELS_CPU": "haswell"}, id="AVX2", marks=ON_X86),
        pytest.param({"ASCEND_KERNELS_CPU": "x86-64"}, id="SSE2", marks=ON_X86),
    ],
)
def test_results_do_not_depend_on_the_host(environment, digests_on_one_thread):
    finished = run_python(DIGESTS, **environment)
    assert finished.stdout.splitlines() == digests_on_one_thread.splitlines(), finished.stderr


@pytest.mark.parametrize("variable", ["ASCEND_KERNELS_THREADS", "ASCEND_KERNELS_CPU"])
def test_a_bad_setting_is_named(variable):
    source = "import numpy, ascend_kernels; ascend_kernels.ops.atan(numpy.float32(1))"
    assert f"ValueError: {variable} is 'many'" in run_python(source, **{variable: "many"}).stderr
