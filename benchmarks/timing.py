"""The two clocks, in microseconds per call: GPU time and call time."""

import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from statistics import median
from typing import Any

import torch

Call = Callable[[], Any]

# Below this, back-to-back launches of one kernel overlap in a way that no real model's do.
SHORT_KERNEL_US = 10
# Above this, launch overhead is lost in the noise, and replays would only take long.
LONG_GRAPH_US = 40_000


def event_time(call: Call) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    call()
    end.record()
    end.synchronize()
    return 1000 * start.elapsed_time(end)


class GraphTimer:
    """Captures calls into one shared memory pool, so that capturing costs no allocation."""

    def __init__(self) -> None:
        self.stream = torch.cuda.Stream()
        self.pool = torch.cuda.graph_pool_handle()
        self.spacer = partial(torch.zeros(256, device="cuda").add_, 1)
        self.spacer()
        self.pool_owner = self.capture([self.spacer])

    def capture(self, calls: Sequence[Call]) -> torch.cuda.CUDAGraph:
        graph = torch.cuda.CUDAGraph()
        # A capture cannot reclaim what the allocator has cached, and emptying that is slow.
        if torch.cuda.memory_reserved() > torch.cuda.mem_get_info()[1] // 2:
            torch.cuda.empty_cache()
        torch.cuda.synchronize()
        with torch.cuda.stream(self.stream):
            graph.capture_begin(self.pool)
            try:
                results = [call() for call in calls]  # all alive at once, so that outputs rotate
            finally:
                graph.capture_end()
        del results
        return graph

    def replay_times(self, work: dict[str, Sequence[Call]]) -> dict[str, float]:
        """Of whole graphs. They take turns, since the GPU's clocks and launch costs drift."""
        graphs = {name: self.capture(calls) for name, calls in work.items()}
        repeats = {name: int(1000 / event_time(graph.replay)) for name, graph in graphs.items()}

        def sample(name: str) -> float:
            count = max(1, min(10, repeats[name]))

            def replay() -> None:
                for _ in range(count):
                    graphs[name].replay()

            graphs[name].replay()  # keeps the GPU busy while the timed replays are queued
            return event_time(replay) / count

        rounds = [{name: sample(name) for name in graphs} for _ in range(7)]
        return {name: median(times[name] for times in rounds) for name in graphs}


graph_timer = cache(GraphTimer)


def gpu_times(work: dict[str, Sequence[Call]]) -> dict[str, float]:
    """Each contender has as many calls, which do the same work on different memory."""
    timer, count = graph_timer(), len(next(iter(work.values()), ()))
    times = {name: min(map(event_time, (calls[0], calls[-1]))) for name, calls in work.items()}
    quick = {name: calls for name, calls in work.items() if times[name] * count <= LONG_GRAPH_US}
    times |= {name: time / count for name, time in timer.replay_times(quick).items()}
    spaced: dict[str, Sequence[Call]] = {
        name: [step for call in calls for step in (call, timer.spacer)]
        for name, calls in work.items()
        if times[name] < SHORT_KERNEL_US
    }
    if spaced:
        totals = timer.replay_times(spaced | {"": [timer.spacer] * count})
        times |= {name: (totals[name] - totals[""]) / count for name in spaced}
    return times


class Loop:
    """A plain Python loop over `calls` that waits for the last result only."""

    SECONDS = 0.004

    def __init__(self, calls: Sequence[Call], wait: Callable[[Any], Any]) -> None:
        self.calls, self.wait = calls, wait
        once = self.run(1)
        self.slow = once > 10 * self.SECONDS and torch.cuda.is_initialized()
        self.count = 1 if self.slow else max(3, int(self.SECONDS / self.run(3)))

    def run(self, count: int) -> float:
        *turns, last = (self.calls[i % len(self.calls)] for i in range(count))
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        start = time.perf_counter()
        for call in turns:
            call()
        self.wait(last())
        return (time.perf_counter() - start) / count


def call_times(loops: dict[str, Loop]) -> dict[str, float]:
    """The loops take turns, since a host's speed drifts. A GPU's slow calls repeat closely."""
    samples: dict[str, list[float]] = {name: [] for name in loops}
    for turn in range(9):
        for name, loop in loops.items():
            if turn == 0 or not loop.slow:
                samples[name].append(loop.run(loop.count))
    return {name: 1e6 * median(times) for name, times in samples.items()}


@cache
def streaming_bandwidth() -> float:
    """Bytes read and written per microsecond by a large stock kernel."""
    x = torch.randn(1 << 27, device="cuda")
    x.neg()
    return 2 * x.nbytes / gpu_times({"neg": [x.neg] * 2})["neg"]
