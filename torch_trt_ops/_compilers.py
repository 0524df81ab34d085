"""Tells torch.compile, torch.export and ONNX how to treat the operators, without importing them."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from . import _loader  # noqa: F401  (defines the operators)
from ._decompositions import decompositions
from ._schemas import PUBLIC_OPERATORS, with_default_format

_ops = torch.ops.torch_trt_ops


def _is_compiling_ahead_of_time() -> bool:
    from torch._inductor.virtualized import V

    return V.aot_compilation is True


def _is_exporting() -> bool:
    """As opposed to compiling an exported program, during which torch's own flag stays set."""
    return torch.compiler.is_exporting() and not _is_compiling_ahead_of_time()


def _as_stock_operators(
    decomposition: Callable[..., Any], mode: Any, func: Any, types: Any, args: Any, kwargs: Any
) -> Any:
    """Every compiler and exporter functionalises a graph, and so comes through here.

    ONNX takes only stock operators, and an exported program keeps ours. Inductor fuses stock ones
    into their neighbours, which no kernel on its own can beat, but it counts slowly, fuses
    nothing into a convolution, and on the CPU takes only the lowest bit of a bool.
    """
    if torch.onnx.is_in_onnx_export():
        _refuse_running_counts()
    elif func is _ops.counting_sort.default:
        if not (_is_compiling_ahead_of_time() and any(args[2:])):
            return mode.__torch_dispatch__(func, types, args, kwargs)
        decomposition = _sort_then_cast
    else:
        counts = func in (_ops.bincount.default, _ops.confusion_matrix.default)
        names_dtype = counts and any(isinstance(arg, torch.dtype) for arg in args)
        reads_bools = func is _ops.increment.default and args[0].dtype == torch.bool
        convolves = func is _ops.fused_conv.default
        if _is_exporting() or reads_bools or convolves or (counts and not names_dtype):
            return mode.__torch_dispatch__(func, types, args, kwargs)
        decomposition = _count_then_cast if counts else decomposition
    with mode:
        return decomposition(*args, **kwargs)


def _refuse_running_counts() -> None:
    layers = torch.fx.traceback.get_current_meta().get("nn_module_stack", {}).values()
    if any(kind == "torch_trt_ops.layers.ConfusionMatrix" for _, kind in layers):
        raise RuntimeError(
            "ConfusionMatrix keeps counts from call to call, which an ONNX graph cannot; export "
            "the function confusion_matrix, and add up its results"
        )


def _count_then_cast(
    x: Tensor,
    weights: Tensor | None,
    minlength: int,
    size: int | None,
    dtype: torch.dtype,
    *rest: Any,
) -> Tensor:
    """AOTInductor hands a custom operator the wrong dtype, since it numbers them its own way."""
    if weights is not None and dtype == torch.float64:
        weights = weights.double()
    return _ops.bincount(x, weights, minlength, size, None, *rest).to(dtype)


def _sort_then_cast(x: Tensor, size: int, dtype: torch.dtype) -> tuple[Tensor, ...]:
    """For the same reason as `_count_then_cast`."""
    return tuple(result.to(dtype) for result in _ops.counting_sort(x, size))


def _with_counts_added(counts: Tensor, x: Tensor, weights: Tensor | None = None) -> Tensor:
    dtype = torch.float64 if counts.is_floating_point() else counts.dtype
    return counts + _ops.bincount(x, weights, 0, counts.shape[-1], dtype, counts.dim() - 1)


def _convolved_for(out: Tensor, *args: Any) -> Tensor:
    return _ops.fused_conv(*with_default_format(args))


def _pure_twin(in_place: str) -> Callable[..., Tensor]:
    special: dict[str, Callable[..., Tensor]] = {
        "fused_conv_into_": _convolved_for,
        "_fused_norm_into_": lambda out, *args: _ops.fused_norm(*args),
        "bincount_add_": _with_counts_added,
    }
    return special.get(in_place) or getattr(_ops, in_place.removesuffix("_")).default


def _write_with_a_copy(
    twin: Callable[..., Tensor], mode: Any, func: Any, types: Any, args: Any, kwargs: Any
) -> Any:
    with mode:
        return args[0].copy_(twin(*args, **kwargs))


def _name_an_unknown_size(
    context_class: type, mode: Any, func: Any, types: Any, args: Any, kwargs: Any
) -> Any:
    """Without `size` the number of bins depends on the ids, so it becomes a fresh symbol."""
    x, weights, _, size = (*args, None, None, None)[:4]
    if size is None:
        args = (x, weights, 0, context_class(mode, func).new_dynamic_size(), *args[4:])
    return mode.__torch_dispatch__(func, types, args, kwargs)


def register() -> None:
    try:  # these are private to torch, and eager calls need none of them
        from torch._library.fake_impl import FakeImplCtx
        from torch._subclasses.fake_tensor import FakeTensorMode
        from torch._subclasses.functional_tensor import FunctionalTensorMode
    except ImportError as error:
        warnings.warn(
            f"With torch {torch.__version__}, torch_trt_ops supports only eager calls, and not "
            f"torch.compile, torch.export or ONNX: {error}",
            stacklevel=2,
        )
        return
    for name in (*PUBLIC_OPERATORS, "_fused_norm_into_"):
        if name.endswith("_"):
            rule = partial(_write_with_a_copy, _pure_twin(name))
            torch.library.register_torch_dispatch(
                getattr(_ops, name).default, FunctionalTensorMode, rule
            )
    for operator, decomposition in decompositions().items():
        rule = partial(_as_stock_operators, decomposition)
        torch.library.register_torch_dispatch(operator, FunctionalTensorMode, rule)
    torch.library.register_torch_dispatch(
        _ops.bincount.default, FakeTensorMode, partial(_name_an_unknown_size, FakeImplCtx)
    )
