"""Runs one method of one module through Dynamo and the graph pass.

A capture is of the whole method or of nothing. If Dynamo cannot follow it, nothing has run yet, so
the method runs as plain Python and each submodule that it calls tries for itself. Each capture
compiles a code object of its own, so it shares neither a cache nor a recompile limit with other
models or with the user's `torch.compile`.
"""

from collections.abc import Callable
from types import FunctionType
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.compiler import is_dynamo_compiling

from .._graph import fuse
from .._graph.emitting import call_operators_of
from .._loader import bindings
from .report import Report
from .tracing import is_recording, trace_fused

MAX_CAPTURES = 16
_NOT_CAPTURED = object()


def _private_entry(method: str) -> Callable[..., Any]:
    def entry(module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not is_dynamo_compiling():
            return _NOT_CAPTURED
        return getattr(type(module), method)(module, *args, **kwargs)

    return FunctionType(entry.__code__.replace(), dict(globals()), closure=entry.__closure__)


def _obstacle(error: Exception) -> str:
    reason = str(error).strip().partition("\n")[0] or type(error).__name__
    frames = [
        frame for frame in getattr(error, "real_stack", None) or [] if frame.filename != __file__
    ]
    return f"{reason} (at `{frames[-1].line}`)" if frames and frames[-1].line else reason


class Capture:
    def __init__(self, method: str, path: str, report: Report) -> None:
        self.method = method
        self._path, self._report = path, report
        self._name = f"{path}.{method}" if method.startswith("forward_") else path
        self._entry: Any = None
        self._run_captured: Any = None
        self._first_sizes: list[torch.Size] | None = None
        self._captures_left = MAX_CAPTURES

    def call_stock(self, module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return getattr(type(module), self.method)(module, *args, **kwargs)

    def __call__(self, module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if torch._C._is_tracing():
            return trace_fused(lambda: self.call_stock(module, args, kwargs))
        if self._run_captured is not None:
            result = self._run_captured(module, args, kwargs)
            if result is not _NOT_CAPTURED:
                return result
        if not self._captures_left or (
            torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()
        ):
            return self.call_stock(module, args, kwargs)
        result, obstacle = self._capture(module, args, kwargs)
        if result is _NOT_CAPTURED:
            # If this raises too, the call was at fault and not the method, so the next may try.
            result = self.call_stock(module, args, kwargs)
        if obstacle is not None:
            self._captures_left = 0
            self._report.kept(self._name, obstacle)
        return result

    def _capture(
        self, module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Any, str | None]:
        """Returns the call's result if it ran, and the reason to capture no more, if any."""
        from torch._dynamo.convert_frame import compile_lock  # Dynamo takes a second to import

        with compile_lock:
            if self._entry is None:
                self._entry = _private_entry(self.method)
                self._run_captured = torch._dynamo.run(self._entry)
            elif (result := self._run_captured(module, args, kwargs)) is not _NOT_CAPTURED:
                return result, None  # another thread has just captured it
            sizes = [
                x.shape
                for x in torch.utils._pytree.tree_leaves((args, kwargs))
                if isinstance(x, Tensor)
            ]
            self._first_sizes = self._first_sizes or sizes
            dynamic = sizes != self._first_sizes
            for ones_vary in (True, False) if dynamic else (False,):
                result, obstacle = self._compile(dynamic, ones_vary, module, args, kwargs)
                if obstacle is None:
                    return (
                        result,
                        None if self._captures_left else f"it changed {MAX_CAPTURES} times",
                    )
            return result, obstacle

    def _compile(self, dynamic: bool, ones_vary: bool, *call: Any) -> tuple[Any, str | None]:
        from .dynamo_settings import capture_settings

        started = False

        def backend(graph: fx.GraphModule, _: Any) -> Callable[..., Any]:
            outcome = fuse(graph.graph, self._path)
            call_operators_of(bindings, graph.graph)
            graph.recompile()

            def run(*inputs: Any) -> Any:
                nonlocal started
                if not started:
                    started = True
                    self._report.captured(self._name, outcome)
                return graph.forward(*inputs)

            return run

        try:
            with capture_settings(ones_vary):
                result = torch.compile(
                    self._entry, backend=backend, fullgraph=True, dynamic=dynamic
                )(*call)
        except Exception as error:
            if started:
                raise
            return _NOT_CAPTURED, _obstacle(error)
        self._captures_left = max(self._captures_left - 1, 0)
        return result, "Dynamo is switched off" if result is _NOT_CAPTURED else None


def _is_watched() -> bool:
    """By a tool that must see the model's own operations, or that Dynamo cannot run under."""
    return (
        torch.compiler.is_exporting()
        or fx._symbolic_trace.is_fx_symbolic_tracing()
        or torch._C._len_torch_dispatch_stack() > 0
        or torch._C._are_functorch_transforms_active()
        or torch.autograd.forward_ad._current_level >= 0
        or is_recording()
        # Dynamo does not guard on these.
        or bool(
            nn.modules.module._global_forward_hooks or nn.modules.module._global_forward_pre_hooks
        )
    )


def call_captured(capture: Capture, module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
    if is_dynamo_compiling() or module.training or _is_watched():
        return capture.call_stock(module, args, kwargs)
    return capture(module, args, kwargs)
