"""A double of CANN's runner, as far as the backend uses it. A test holds its runtime calls against the real one's."""

import json
from pathlib import Path

import numpy as np
from op_test_frame.runtime import AscendRTSApi


class AscendOpKernel:
    def __init__(self, bin_path, json_path):
        self.bin_path, self.facts, self.function = bin_path, json.loads(Path(json_path).read_text()), None
        self.workspace = self.facts.get("workspace", {}).get("size", [])
        self.has_tiling = bool(self.facts.get("opParaSize"))


class _Buffer:
    def __init__(self, device, array):
        assert array.ndim and array.dtype.name != "bfloat16"
        self.device, self.like, self.pointer = device, array, device.copy_bin_to_hbm(array.tobytes())

    def get_data(self):
        content, _ = self.device.get_data_from_hbm(self.pointer, self.like.nbytes)
        return np.frombuffer(content, self.like.dtype).reshape(self.like.shape)

    def release_device(self):
        self.device.free(self.pointer)


class AscendOpKernelRunner:
    def __init__(self, *, device_id, **runtime):
        self.ascend_device, self.device_id = AscendRTSApi(**runtime), device_id
        self.ascend_device.set_device(device_id)
        self._stream = self.ascend_device.create_stream()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.ascend_device.destroy_stream(self._stream)
        self.ascend_device.reset(self.device_id)

    def build_kernel_param(self, data):
        return _Buffer(self.ascend_device, data)

    def run(self, kernel, inputs):
        assert not kernel.workspace
        device, facts, addresses = self.ascend_device, kernel.facts, [buffer.pointer.value for buffer in inputs]
        if kernel.function is None:
            binary = device.register_device_binary_kernel(kernel.bin_path, facts["magic"])
            kernel.function = device.register_function(binary, facts["kernelName"], 0)
        device.launch_kernel(kernel.function, facts["blockDim"], addresses, len(addresses), None, self._stream)
        device.synchronize_with_stream(self._stream)
