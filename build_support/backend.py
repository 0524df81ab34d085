"""setuptools' build backend, made to compile against the torch that will run the result.

pip hides the target environment from a build, and would fetch the newest torch for it. The binary
would then fail to load beside any other one.
"""

from importlib.util import find_spec
from typing import Any

from setuptools.build_meta import *  # noqa: F403

from .installer import expose_target_environment
from .toolkit import compiler_to_fetch
from .torch_versions import CUDA_OF_DEFAULT_TORCH, DEFAULT_TORCH, require_supported

if find_spec("torch") is None:
    expose_target_environment()


def get_requires_for_build_wheel(config_settings: Any = None) -> list[str]:
    if find_spec("torch") is None:
        return [DEFAULT_TORCH, "numpy", *compiler_to_fetch(CUDA_OF_DEFAULT_TORCH)]
    import torch

    require_supported(torch.__version__)
    return compiler_to_fetch(torch.version.cuda)


get_requires_for_build_editable = get_requires_for_build_sdist = get_requires_for_build_wheel
