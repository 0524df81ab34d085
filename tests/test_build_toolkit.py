"""Which compiler and which GPU architectures a build chooses, on mock toolkits and GPUs."""

import shutil
import sys

import pytest
import torch

from build_support import toolkit
from build_support.architectures import choose_architectures, includes_hopper_kernels
from build_support.toolkit import choose_toolkit, compiler_to_fetch

COMPILER = "cuda-toolkit[cccl,crt,cudart,nvcc,nvvm]==13.0.*"
CODES_12_6 = ["sm_61", "sm_75", "sm_80", "sm_86", "sm_89", "sm_90"]
CODES_12_8 = [*CODES_12_6, "sm_100", "sm_101", "sm_120"]

# As the real one does, it reports the folder it was called in, and finds its profile only there.
NVCC = """#!/bin/sh
here=${{0%/*}}
echo "#$ _HERE_=$here"
[ -f "$here/nvcc.profile" ] && echo "#$ INCLUDES=\\"-I$here/../targets/include\\""
echo "#$ gcc -D__CUDACC_VER_MAJOR__={} -D__CUDACC_VER_MINOR__={}"
"""


def write_program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


def install_toolkit(home, release):
    (home / "include/cccl").mkdir(parents=True)
    nvcc = write_program(home / "bin/nvcc", NVCC.format(*release.split(".")))
    nvcc.with_name("nvcc.profile").touch()
    return nvcc


@pytest.fixture(autouse=True)
def machine(tmp_path, monkeypatch):
    """Has no toolkit until a test installs one."""
    for name in ("CUDA_HOME", "CUDA_PATH", "TORCH_CUDA_ARCH_LIST"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "usr/bin"))
    monkeypatch.setattr(toolkit, "STANDARD_HOME", str(tmp_path / "standard"))
    without_packages = [entry for entry in sys.path if "-packages" not in entry]
    monkeypatch.setattr(sys, "path", [str(tmp_path / "site"), *without_packages])
    return tmp_path


@pytest.fixture
def plug_in(monkeypatch):
    def plug_in(gpus):
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(gpus))
        monkeypatch.setattr(torch.cuda, "get_device_capability", gpus.__getitem__)

    return plug_in


@pytest.mark.parametrize(
    ("folder", "variable"),
    [("usr", None), ("standard", None), ("opt", "CUDA_HOME"), ("opt", "CUDA_PATH")],
)
def test_a_suitable_toolkit_is_used_and_none_is_fetched(folder, variable, machine, monkeypatch):
    nvcc = install_toolkit(machine / folder, "13.1")
    if variable:
        monkeypatch.setenv(variable, str(machine / folder))
    assert compiler_to_fetch("13.0") == []
    assert choose_toolkit("13.0", has_gpu=True).nvcc == nvcc


@pytest.mark.parametrize("system", ["none", "nvcc 12", "broken nvcc", "stale CUDA_HOME"])
def test_the_compiler_comes_from_pypi_without_a_suitable_one(system, machine, monkeypatch):
    if system == "nvcc 12":
        install_toolkit(machine / "usr", "12.8")
    elif system == "broken nvcc":
        write_program(machine / "usr/bin/nvcc", "#!/bin/sh\nexit 1\n")
    elif system == "stale CUDA_HOME":
        monkeypatch.setenv("CUDA_HOME", str(machine / "removed"))
    assert compiler_to_fetch("13.0") == [COMPILER]
    fetched = install_toolkit(machine / "site/nvidia/cu13", "13.0")
    assert choose_toolkit("13.0", has_gpu=True).nvcc == fetched


def test_an_unsuitable_nvcc_does_not_hide_a_later_one(machine):
    install_toolkit(machine / "usr", "12.0")
    nvcc = install_toolkit(machine / "standard", "12.4")
    assert choose_toolkit("12.6", has_gpu=True).nvcc == nvcc


@pytest.mark.parametrize("launcher", ["link", "wrapper"])
def test_nvcc_is_called_in_its_real_folder(launcher, machine):
    nvcc = install_toolkit(machine / "conda", "13.0")
    on_path = write_program(machine / "usr/bin/nvcc", f'#!/bin/sh\nexec {nvcc} "$@"\n')
    if launcher == "link":
        on_path.unlink()
        on_path.symlink_to(nvcc)
    chosen = choose_toolkit("13.0", has_gpu=True)
    assert chosen.home == machine / "conda"
    assert chosen.include_dirs == [f"{nvcc.parent}/../targets/include"]


@pytest.mark.parametrize(
    ("torch_cuda", "remedy"),
    [("13.0", f"pip install '{COMPILER}'"), ("12.8", "Install the CUDA Toolkit")],
)
def test_a_gpu_without_a_compiler_stops_the_build(torch_cuda, remedy):
    with pytest.raises(SystemExit, match="CUDA_HOME=/nonexistent") as stop:
        choose_toolkit(torch_cuda, has_gpu=True)
    assert remedy in str(stop.value)


def test_a_compiler_from_pypi_needs_its_headers(machine):
    install_toolkit(machine / "site/nvidia/cu13", "13.0")
    shutil.rmtree(machine / "site/nvidia/cu13/include")
    with pytest.raises(SystemExit, match="pip install"):
        choose_toolkit("13.0", has_gpu=True)


def test_a_compiler_from_pypi_finds_the_runtime_beside_torch(machine):
    install_toolkit(machine / "site/nvidia/cu13", "13.0")
    runtime = machine / "system/nvidia/cu13"
    runtime.mkdir(parents=True)
    sys.path.append(str(machine / "system"))
    chosen = choose_toolkit("13.0", has_gpu=True)
    assert f"{runtime}/include" in chosen.include_dirs and f"{runtime}/lib" in chosen.library_dirs


def test_a_toolkit_for_another_torch_stops_the_build_even_without_a_gpu(machine):
    nvcc = install_toolkit(machine / "usr", "13.0")
    with pytest.raises(SystemExit, match=f"found nvcc 13.0 at {nvcc}"):
        choose_toolkit("12.8", has_gpu=False)


@pytest.mark.parametrize(
    ("torch_cuda", "has_gpu", "home"),
    [("13.0", True, "/nonexistent"), (None, True, ""), ("12.8", False, "")],
    ids=["asked for", "torch without CUDA", "no GPU and no compiler"],
)
def test_cpu_only_builds(torch_cuda, has_gpu, home, monkeypatch):
    monkeypatch.setenv("CUDA_HOME", home)
    assert compiler_to_fetch(torch_cuda) == []
    assert choose_toolkit(torch_cuda, has_gpu) is None


@pytest.mark.parametrize(
    ("gpus", "codes", "expected"),
    [
        ([], CODES_12_6, "7.5;8.0;9.0+PTX"),
        ([], CODES_12_8, "7.5;8.0;9.0+PTX;10.0;12.0"),
        ([(9, 0), (8, 6), (9, 0)], CODES_12_6, "8.6;9.0+PTX"),
        ([(12, 0)], CODES_12_6, "9.0+PTX"),
        ([(10, 3)], CODES_12_8, "10.0+PTX"),
        ([(11, 0), (12, 0)], CODES_12_8, "10.0+PTX;12.0+PTX"),
        ([(3, 5), (6, 1), (8, 9)], CODES_12_6, "8.9+PTX"),
    ],
)
def test_architectures_suit_the_gpus_and_nvcc(gpus, codes, expected, plug_in):
    plug_in(gpus)
    assert choose_architectures(codes) == expected


@pytest.mark.parametrize(("requested", "expected"), [("7.5 8.0", "7.5 8.0"), ("native", "9.0+PTX")])
def test_requested_architectures(requested, expected, plug_in, monkeypatch):
    plug_in([(12, 0)])
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", requested)
    assert choose_architectures(CODES_12_6) == expected


def test_an_old_gpu_alone_stops_the_build(plug_in):
    plug_in([(6, 1)])
    with pytest.raises(SystemExit, match=r"7\.5 or later.*has 6\.1.*CUDA_HOME=/nonexistent"):
        choose_architectures(CODES_12_6)


def test_the_hopper_kernels_need_their_architecture_and_toolkit():
    assert includes_hopper_kernels("8.0;9.0+PTX", (12, 6))
    assert not includes_hopper_kernels("8.9", (13, 0))
    assert not includes_hopper_kernels("9.0", (12, 4))
