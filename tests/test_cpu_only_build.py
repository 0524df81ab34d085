"""What a CPU-only build says to a GPU tensor. A program of its own mocks torch's GPU backend."""

import subprocess
from pathlib import Path

import torch
from support import ROOT

PROGRAM = """
#include <ATen/detail/CUDAHooksInterface.h>

#include <iostream>

#include "ops/device.cpp"

bool is_rocm;

namespace at {
struct CUDAHooks : CUDAHooksInterface {
  CUDAHooks(CUDAHooksArgs) {}
  bool hasROCM() const override { return is_rocm; }
};
REGISTER_CUDA_HOOKS(CUDAHooks);
}

void trt_ops::cpu::run(const GatherArgs&) {}

int main() {
  for (const bool rocm : {false, true}) try {
    is_rocm = rocm;
    trt_ops::run_kernel(c10::Device("cuda:0"), trt_ops::GatherArgs{});
  } catch (const c10::Error& error) {
    std::cout << error.msg() << "\\n";
  }
}
"""


def test_a_rebuild_is_advised_only_for_nvidia_gpus(tmp_path):
    libtorch = Path(torch.__file__).parent
    source, program = tmp_path / "main.cpp", tmp_path / "main"
    source.write_text(PROGRAM)
    headers = [f"-I{ROOT}/csrc", f"-I{libtorch}/include"]
    libraries = [f"-L{libtorch}/lib", f"-Wl,-rpath,{libtorch}/lib", "-ltorch_cpu", "-lc10"]
    subprocess.run(["c++", "-std=c++20", source, "-o", program, *headers, *libraries], check=True)
    nvidia, amd = subprocess.check_output(program, text=True).splitlines()
    assert "CPU only" in nvidia and nvidia.endswith("pip install --force-reinstall --no-deps .")
    assert "no kernels for AMD GPUs" in amd and "pip" not in amd
