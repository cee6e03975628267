"""The parts of `ascend-kernels check` and of `ascend_kernels.testing`."""
