"""Loads the compiled operators, once it is sure that they suit this torch."""

import shlex
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

# The pip on PATH may belong to another environment.
_PIP_INSTALL = f"{shlex.quote(sys.executable)} -m pip install"

_operators = find_spec("torch_trt_ops._operators")
if _operators is None or _operators.origin is None:
    raise ImportError(
        f"torch_trt_ops has not been built. In its source folder, run: {_PIP_INSTALL} ."
    )
_LIBRARY = Path(_operators.origin)

build_facts: Any = import_module("torch_trt_ops._build_facts")
if str(torch.__version__) != build_facts.TORCH:
    # Binaries in the source folder would go on hiding newly installed ones.
    _built_in_place = (_LIBRARY.parent.parent / "build_support").is_dir()
    raise ImportError(
        f"torch_trt_ops was built for torch {build_facts.TORCH}, but this is torch "
        f"{torch.__version__}. Rebuild it in its source folder with: "
        f"{_PIP_INSTALL} --force-reinstall --no-deps {'-e .' if _built_in_place else '.'}"
    )

torch.ops.load_library(str(_LIBRARY))
bindings: Any = import_module("torch_trt_ops._C")


def library_path() -> Path:
    """The shared library that registers the operators. It does not link Python."""
    return _LIBRARY
