import pytest


@pytest.fixture(autouse=True)
def scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MindSpore writes a report here when a graph fails to compile


@pytest.fixture(scope="session")
def ms():
    return pytest.importorskip("mindspore")


@pytest.fixture(scope="session")
def ak(ms):
    from ascend_kernels.frameworks import mindspore

    return mindspore


@pytest.fixture(params=["pynative", "jit", "graph mode"])
def run(request, ms):
    """Calls a function in each of MindSpore's modes."""

    class Net(ms.nn.Cell):
        def __init__(self, function):
            super().__init__()
            self.function = function

        def construct(self, *arguments):
            return self.function(*arguments)

    wrap = {"pynative": lambda function: function, "jit": ms.jit, "graph mode": Net}[request.param]
    ms.set_context(mode=ms.GRAPH_MODE if request.param == "graph mode" else ms.PYNATIVE_MODE)
    yield lambda function, *arguments: wrap(function)(*arguments)
    ms.set_context(mode=ms.PYNATIVE_MODE)
