"""Chooses the CUDA toolkit: one of this machine's, or else the compiler from PyPI."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

CPU_ONLY_HOME = "/nonexistent"
CPU_ONLY_ADVICE = f"To build for the CPU only, set CUDA_HOME={CPU_ONLY_HOME}."
STANDARD_HOME = "/usr/local/cuda"
OLDEST_RELEASE = (12, 4)
# Before this, PyPI's nvcc package holds only the assembler.
FIRST_MAJOR_ON_PYPI = 13


@dataclass(frozen=True)
class Toolkit:
    nvcc: Path
    release: tuple[int, int]
    include_dirs: list[str]
    library_dirs: list[str]

    @property
    def home(self) -> Path:
        return self.nvcc.parent.parent

    def suits(self, torch_cuda: str) -> bool:
        return self.release[0] == _major(torch_cuda) and self.release >= OLDEST_RELEASE

    def gpu_codes(self) -> list[str]:
        """What nvcc can compile for, such as sm_90."""
        return subprocess.check_output([self.nvcc, "--list-gpu-code"], text=True).split()

    def __str__(self) -> str:
        return f"nvcc {self.release[0]}.{self.release[1]} at {self.nvcc}"


def compiler_to_fetch(torch_cuda: str | None) -> list[str]:
    """What the build needs from PyPI, for a torch that was built with CUDA `torch_cuda`."""
    if torch_cuda is None or _asked_for_cpu_only() or _major(torch_cuda) < FIRST_MAJOR_ON_PYPI:
        return []
    if any(toolkit.suits(torch_cuda) for toolkit in _system_toolkits()):
        return []
    return [_pypi_requirement(torch_cuda)]


def choose_toolkit(torch_cuda: str | None, has_gpu: bool) -> Toolkit | None:
    """None means a CPU-only build. Stops the build if the user would not expect one."""
    if torch_cuda is None or _asked_for_cpu_only():
        return None
    found = [*_system_toolkits(), *_pypi_toolkits()]
    chosen = next((toolkit for toolkit in found if toolkit.suits(torch_cuda)), None)
    if chosen is None and (has_gpu or found):
        raise SystemExit(_what_to_install(torch_cuda, found))
    return chosen


def _asked_for_cpu_only() -> bool:
    return os.environ.get("CUDA_HOME") == CPU_ONLY_HOME


def _major(release: str) -> int:
    return int(release.partition(".")[0])


def _pypi_requirement(torch_cuda: str) -> str:
    # nvcc's package would take crt and nvvm from any release, and then reject their output.
    return f"cuda-toolkit[cccl,crt,cudart,nvcc,nvvm]=={torch_cuda}.*"


def _what_to_install(torch_cuda: str, found: list[Toolkit]) -> str:
    home = os.environ.get("CUDA_HOME")
    seen = ", ".join(dict.fromkeys(map(str, found))) or "no working nvcc"
    where = f" It looks only in CUDA_HOME, which is {home}." if home else ""
    if _major(torch_cuda) >= FIRST_MAJOR_ON_PYPI:
        remedy = f"Install the compiler with: pip install '{_pypi_requirement(torch_cuda)}'"
    else:
        remedy = (
            "Install the CUDA Toolkit 12.6 or a later 12.x, and set CUDA_HOME to its folder. Or "
            "install a torch for CUDA 13, whose compiler the build fetches itself."
        )
    return (
        f"torch_trt_ops needs nvcc for CUDA {torch_cuda}, as your torch uses, and found {seen}."
        f"{where}\n{remedy}\n{CPU_ONLY_ADVICE}"
    )


def _system_toolkits() -> Iterator[Toolkit]:
    if home := os.environ.get("CUDA_HOME"):
        return _toolkits_in([f"{home}/bin"])
    homes = filter(None, [os.environ.get("CUDA_PATH"), STANDARD_HOME])
    return _toolkits_in([*os.get_exec_path(), *(f"{home}/bin" for home in homes)])


def _pypi_toolkits() -> Iterator[Toolkit]:
    homes = [home for entry in sys.path for home in Path(entry).glob("nvidia/cu[0-9]*")]
    # Other packages install nvcc without the headers that our kernels include.
    compilers = [f"{home}/bin" for home in homes if (home / "include/cccl").is_dir()]
    for toolkit in _toolkits_in(compilers):
        # The runtime may lie in another folder on the path, beside torch.
        yield replace(
            toolkit,
            include_dirs=[f"{home}/include" for home in homes],
            library_dirs=[f"{home}/lib" for home in homes],
        )


def _toolkits_in(folders: list[str]) -> Iterator[Toolkit]:
    for folder in folders:
        if nvcc := shutil.which("nvcc", path=folder):
            try:
                yield _describe(Path(nvcc).absolute())
            except subprocess.CalledProcessError as error:
                print(f"Ignoring {nvcc}, which fails: {error.output}", file=sys.stderr)


def _describe(launcher: Path) -> Toolkit:
    """Asks nvcc where its parts are: Debian, conda and PyPI each lay them out their own way."""
    # The launcher may be a wrapper or a link, and nvcc finds its parts only from its real folder.
    folder = re.findall(r"_HERE_=(.*)", _dry_run(launcher))[0]
    nvcc = Path(folder, "nvcc").resolve()
    steps = _dry_run(nvcc)
    major, minor = re.findall(r"__CUDACC_VER_M(?:AJ|IN)OR__=(\d+)", steps)[:2]
    return Toolkit(
        nvcc,
        (int(major), int(minor)),
        include_dirs=list(dict.fromkeys(re.findall(r'"-I(.*?)"', steps))),
        library_dirs=re.findall(r'"-L(.*?)"', steps),
    )


def _dry_run(nvcc: Path) -> str:
    command = [str(nvcc), "--dryrun", "-E", "-x", "cu", os.devnull]
    return subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)
