"""Fast inference operators for PyTorch."""

import pkgutil

# In a checkout's root Python finds this source folder first, while the binaries are installed.
__path__ = pkgutil.extend_path(__path__, __name__)

from . import _batching, _compilers
from ._decompositions import decompositions
from ._loader import library_path
from ._rewrite import optimize
from .functional import (
    bincount,
    bincount_add_,
    confusion_matrix,
    diag,
    diag_part,
    fused_prelu,
    fused_prelu_,
    increment,
    increment_,
    prelu,
    prelu_,
    slice,
)
from .layers import Bincount, ConfusionMatrix, Diag, DiagPart, FusedPReLU, Increment, PReLU, Slice

_batching.register()
_compilers.register()

__all__ = [
    "Bincount",
    "ConfusionMatrix",
    "Diag",
    "DiagPart",
    "FusedPReLU",
    "Increment",
    "PReLU",
    "Slice",
    "bincount",
    "bincount_add_",
    "confusion_matrix",
    "decompositions",
    "diag",
    "diag_part",
    "fused_prelu",
    "fused_prelu_",
    "increment",
    "increment_",
    "library_path",
    "optimize",
    "prelu",
    "prelu_",
    "slice",
]
