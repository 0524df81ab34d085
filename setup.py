"""Builds two binaries: the operators, which do not link Python, and their pybind11 entry points."""

import os
from pathlib import Path

import torch
from setuptools import Extension, setup

from build_support.architectures import choose_architectures, includes_hopper_kernels
from build_support.toolkit import choose_toolkit
from build_support.torch_versions import exact_requirement, require_supported

ROOT = Path(__file__).parent.resolve()

require_supported(torch.__version__)
toolkit = choose_toolkit(torch.version.cuda, has_gpu=torch.cuda.device_count() > 0)
architectures = ""
if toolkit:
    architectures = choose_architectures(toolkit.gpu_codes())
    os.environ.update(CUDA_HOME=str(toolkit.home), TORCH_CUDA_ARCH_LIST=architectures)

# Reads CUDA_HOME on import.
from torch.utils.cpp_extension import BuildExtension, CppExtension, CUDAExtension  # noqa: E402


class Build(BuildExtension):
    """Adds the Hopper kernels, and records what the binaries were built for, for the loader."""

    def build_extension(self, extension: Extension) -> None:
        if extension is operators:
            extension.sources.append(joined(OPS_SOURCES, Path(self.build_temp, "ops.cpp")))
        if extension is operators and with_hopper:
            # Their instructions exist in sm_90a alone, which nothing else needs to be built for.
            flags = [*NVCC_FLAGS, "-gencode=arch=compute_90a,code=sm_90a"]
            extension.extra_objects = self.compiler.compile(
                HOPPER_SOURCES,
                output_dir=f"{self.build_temp}-hopper",
                include_dirs=extension.include_dirs,
                extra_postargs={"cxx": [*CXX_FLAGS], "nvcc": flags},
            )
        super().build_extension(extension)

    def finalize_options(self) -> None:
        super().finalize_options()
        # Objects left by a build for another torch would look up to date.
        self.build_temp: str = f"{self.build_temp}-torch{torch.__version__}"
        self.force = True

    def run(self) -> None:
        super().run()
        facts = {
            "VERSION": self.distribution.get_version(),
            "TORCH": str(torch.__version__),
            "CUDA_ARCHITECTURES": architectures,
            "CUDA_COMPILER": str(toolkit or ""),
            "HOPPER_KERNELS": with_hopper,
        }
        path = Path(self.get_ext_fullpath("torch_trt_ops._C")).with_name("_build_facts.py")
        path.write_text("".join(f"{name} = {value!r}\n" for name, value in facts.items()))


def sources(*patterns: str) -> list[str]:
    return sorted(str(path.relative_to(ROOT)) for p in patterns for path in ROOT.glob(p))


def joined(paths: list[str], target: Path) -> str:
    """One file that includes them all. It is left alone if it is up to date."""
    text = "".join(f'#include "{Path(path).relative_to("csrc")}"\n' for path in paths)
    if not target.exists() or target.read_text() != text:
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(text)
    return str(target)


# -fno-trapping-math changes no result: it lets GCC vectorise PReLU's select.
# The warning is about passing wide vectors to functions, all of which are inlined.
CXX_FLAGS = ["-O3", "-g0", "-fopenmp", "-fno-trapping-math", "-fvisibility=hidden", "-Wno-psabi"]
NVCC_FLAGS = ["-O3", "-Xcompiler=-fvisibility=hidden"]
# The planner of GPU counting is plain C++, so every build has it and can test it.
PLANNER_SOURCES = ["csrc/kernels/cuda/count/plan.cpp", "csrc/kernels/cuda/count/workload.cpp"]
# Compiled as one file, since torch's headers take longer than any of them.
OPS_SOURCES = sources("csrc/ops/*.cpp")
HOST_SOURCES = sources("csrc/kernels/cpu/*.cpp") + PLANNER_SOURCES
HOPPER_SOURCES = sources("csrc/kernels/cuda/conv/*.cu", "csrc/kernels/cuda/conv/*.cpp")
CUDA_SOURCES = sources("csrc/kernels/cuda/**/*.cu", "csrc/kernels/cuda/**/*.cpp")
CUDA_SOURCES = [path for path in CUDA_SOURCES if path not in HOST_SOURCES + HOPPER_SOURCES]
with_hopper = toolkit is not None and includes_hopper_kernels(architectures, toolkit.release)
features = {"TRT_OPS_WITH_CUDA": toolkit, "TRT_OPS_WITH_HOPPER": with_hopper}

operators = (CUDAExtension if toolkit else CppExtension)(
    "torch_trt_ops._operators",
    HOST_SOURCES + (CUDA_SOURCES if toolkit else []),
    include_dirs=[str(ROOT / "csrc")],
    define_macros=[(name, None) for name, present in features.items() if present],
    extra_compile_args={"cxx": CXX_FLAGS, "nvcc": NVCC_FLAGS},
    py_limited_api=True,  # keeps libtorch_python out of the link
)
if toolkit:
    operators.include_dirs += toolkit.include_dirs
    operators.library_dirs += toolkit.library_dirs
    # By its full name, since PyPI's package has no libcudart.so.
    operators.libraries.remove("cudart")
    operators.libraries.append(f":libcudart.so.{toolkit.release[0]}")
bindings = CppExtension(
    "torch_trt_ops._C",
    ["csrc/bindings.cpp"],
    include_dirs=[str(ROOT / "csrc")],
    extra_compile_args={"cxx": ["-O2", "-g0", "-fvisibility=hidden"]},
)

setup(
    ext_modules=[operators, bindings],
    cmdclass={"build_ext": Build},
    install_requires=[exact_requirement(torch.__version__), "numpy"],
)
