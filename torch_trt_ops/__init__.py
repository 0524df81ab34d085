"""Fast inference operators for PyTorch."""

import pkgutil

# In a checkout's root Python finds this source folder first, while the binaries are installed.
__path__ = pkgutil.extend_path(__path__, __name__)

from . import _batching, _compilers
from ._decompositions import decompositions
from ._loader import library_path
from ._optimize import optimize
from .functional import (
    bincount,
    bincount_add_,
    confusion_matrix,
    counting_sort,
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
from .fused import fused_conv, fused_conv_into_, fused_norm, fused_norm_
from .fused_layers import FusedConv, FusedNorm
from .layers import (
    Bincount,
    ConfusionMatrix,
    CountingSort,
    Diag,
    DiagPart,
    FusedPReLU,
    Increment,
    PReLU,
    Slice,
)

_batching.register()
_compilers.register()

__all__ = [
    "Bincount",
    "ConfusionMatrix",
    "CountingSort",
    "Diag",
    "DiagPart",
    "FusedConv",
    "FusedNorm",
    "FusedPReLU",
    "Increment",
    "PReLU",
    "Slice",
    "bincount",
    "bincount_add_",
    "confusion_matrix",
    "counting_sort",
    "decompositions",
    "diag",
    "diag_part",
    "fused_conv",
    "fused_conv_into_",
    "fused_norm",
    "fused_norm_",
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
