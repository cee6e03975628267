"""Installs impl/ as ascend_kernels.impl: a top-level `impl` would hide CANN's own package."""

from setuptools import find_packages, setup

host = find_packages(include=["ascend_kernels*"], exclude=["ascend_kernels.impl*"])
device = [f"ascend_kernels.{name}" for name in find_packages(include=["impl*"])]

setup(packages=host + device, package_dir={"ascend_kernels": "ascend_kernels", "ascend_kernels.impl": "impl"})
