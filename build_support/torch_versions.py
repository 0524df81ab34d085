"""The versions of torch that a build accepts, and the one that its result requires."""

from importlib.metadata import distributions

from packaging.requirements import Requirement
from packaging.version import Version

SUPPORTED_TORCH = Requirement("torch>=2.11,<2.17")
# What a build fetches if no torch is installed: the last that can open TorchScript files.
DEFAULT_TORCH = "torch==2.15.*"
# On PyPI. The compiler has to be chosen before that torch arrives.
CUDA_OF_DEFAULT_TORCH = "13.2"


def require_supported(version: str) -> None:
    # Source and vendor builds of 2.11 call themselves 2.11.0a0, which sorts before it.
    if Version(version).base_version not in SUPPORTED_TORCH.specifier:
        raise SystemExit(
            f"torch_trt_ops needs {SUPPORTED_TORCH} and will not replace your torch {version}. "
            f"To change it yourself, run: pip install '{SUPPORTED_TORCH}'"
        )


def exact_requirement(version: str) -> str:
    """As installers know this torch: PyPI's 2.11.0 calls itself 2.11.0+cu130 only at run time."""
    # Under pip, a search by name also returns the egg-info of an earlier build of ours.
    installed = (found.version for found in distributions(name="torch") if found.name == "torch")
    return f"torch=={next(installed, version)}"
