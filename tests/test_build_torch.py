"""Which torch a build takes, and which one its result requires."""

import json
import os
import shutil
import subprocess
import sys
import venv
from importlib import import_module
from importlib.metadata import version

import pytest
from support import ROOT, run_python

from build_support.torch_versions import exact_requirement, require_supported

# Isolates a build as pip does: it has its own PYTHONPATH, and perhaps its own Python.
INSTALLER = """
import os, subprocess, sys
python, tools, hook = sys.argv[1:]
subprocess.run([python, "-c", hook], env=os.environ | {"PYTHONPATH": tools}, check=True)
"""
HOOK = """
import sys
from build_support import backend
print(*backend.get_requires_for_build_wheel())
print(sys.modules["torch"].__version__ if "torch" in sys.modules else "-")
"""


def install_torch(folder, version):
    (folder / "torch").mkdir(parents=True)
    (folder / "torch/__init__.py").write_text(
        f"__version__ = {version!r}\nclass version: cuda = None"
    )


def create_environment(folder):
    venv.create(folder, symlinks=True)
    return folder / "bin/python", next(folder.glob("lib/*/site-packages"))


@pytest.fixture
def ask_backend(tmp_path):
    """Returns what the backend asks for, and the version of the torch that it sees."""
    tools = tmp_path / "tools"
    tools.mkdir()
    for name in ("setuptools", "_distutils_hack", "packaging"):
        (tools / name).symlink_to(import_module(name).__path__[0])
    build_python, _ = create_environment(tmp_path / "build")

    def ask(installer_python, **variables):
        command = [installer_python, "-c", INSTALLER, build_python, tools, HOOK]
        environment = os.environ | {"PYTHONPATH": "", "CUDA_HOME": str(tmp_path)} | variables
        return subprocess.check_output(command, cwd=ROOT, env=environment, text=True).split()

    return ask


@pytest.mark.parametrize("place", ["environment", "PYTHONPATH", "editable"])
def test_an_isolated_build_sees_the_installers_torch(place, ask_backend, tmp_path):
    python, packages = create_environment(tmp_path / "target")
    elsewhere = tmp_path / "elsewhere"
    install_torch(packages if place == "environment" else elsewhere, "2.12.0")
    if place == "editable":
        (packages / "torch.pth").write_text(str(elsewhere))
    variables = {"PYTHONPATH": str(elsewhere)} if place == "PYTHONPATH" else {}
    assert ask_backend(python, **variables) == ["2.12.0"]


def test_without_torch_the_build_fetches_it_and_its_compiler(ask_backend, tmp_path):
    python, _ = create_environment(tmp_path / "target")
    torch, numpy, compiler, seen = ask_backend(python)
    assert (torch, numpy, seen) == ("torch==2.15.*", "numpy", "-")
    assert compiler.startswith("cuda-toolkit[")


@pytest.mark.parametrize("supported", ["2.11.0a0+abc", "2.12.0.dev20260101+cu130", "2.16.0+cpu"])
def test_source_and_vendor_builds_are_taken_and_required(supported, tmp_path, monkeypatch):
    require_supported(supported)
    metadata = tmp_path / "torch-0.dist-info/METADATA"
    metadata.parent.mkdir()
    metadata.write_text(f"Name: torch\nVersion: {supported}\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert exact_requirement(supported) == f"torch=={supported}"


@pytest.mark.parametrize("unsupported", ["2.10.0", "2.17.0a0+abc"])
def test_an_unsupported_torch_stops_the_build(unsupported):
    with pytest.raises(SystemExit, match="will not replace your torch"):
        require_supported(unsupported)


def test_a_wheel_requires_the_torch_that_it_was_built_for(tmp_path):
    for name in ("setup.py", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    for name in ("build_support", "torch_trt_ops"):
        (tmp_path / name).symlink_to(ROOT / name)
    environment = os.environ | {"CUDA_HOME": "/nonexistent"}
    earlier_build = [sys.executable, "setup.py", "--quiet", "egg_info"]
    subprocess.run(earlier_build, cwd=tmp_path, env=environment, check=True)
    options = ["--dry-run", "--no-index", "--no-deps", "--no-build-isolation", "--ignore-installed"]
    options.append("--ignore-requires-python")  # the machine with the GPU has an older one
    report = run_python(
        "-m", "pip", "-q", "install", *options, "--report=-", tmp_path, env=environment
    )
    (package,) = json.loads(report)["install"]
    assert f"torch=={version('torch')}" in package["metadata"]["requires_dist"]
