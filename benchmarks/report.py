"""Tables and charts from a suite's results."""

from collections.abc import Iterable
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from .results import Result
from .sweeps import BIN_EXPONENTS, ID_EXPONENTS

NOISE_RATIO, NOISE_US = 1.03, 0.2
CLOCK_NAMES = {"gpu": "GPU time", "call": "Call time"}


def clocks_of(results: list[Result]) -> list[str]:
    return [clock for clock in CLOCK_NAMES if clock in results[0]]


def best(result: Result, clock: str, eager_only: bool = False) -> tuple[float, str]:
    """The time and name of the quickest peer."""
    names = (
        result["eager"] if eager_only else [n for n in result[clock] if not n.startswith("ours")]
    )
    return min((time, name) for name, time in result[clock].items() if name in names)


def speedup(result: Result, clock: str, eager_only: bool = False) -> float:
    return best(result, clock, eager_only)[0] / result[clock]["ours"]


def is_loss(result: Result, clock: str, eager_only: bool = False) -> bool:
    peer = best(result, clock, eager_only)[0]
    return result[clock]["ours"] > max(peer * NOISE_RATIO, peer + NOISE_US)


def markdown(header: list[str], lines: Iterable[list[str]]) -> str:
    return "".join(f"| {' | '.join(line)} |\n" for line in [header, ["---"] * len(header), *lines])


def table(results: list[Result]) -> str:
    """One line per row. A loss beyond noise is in bold."""
    clocks = clocks_of(results)
    header = ["Row"]
    for clock in clocks:
        header += [f"{CLOCK_NAMES[clock]}, us", "vs eager", "vs best peer"]

    def line(result: Result) -> list[str]:
        cells = [result["row"]["name"]]
        for clock in clocks:
            against_best = f"{speedup(result, clock):.2f}x {best(result, clock)[1]}"
            cells += [
                f"{result[clock]['ours']:.1f}",
                f"{speedup(result, clock, eager_only=True):.2f}x",
                f"**{against_best}**" if is_loss(result, clock) else against_best,
            ]
        if "limit" in result:
            cells.append(f"{result['limit'] / result['gpu']['ours']:.0%}")
        return cells

    return markdown(header + ["Of the limit"] * ("limit" in results[0]), map(line, results))


def summary(results: list[Result]) -> str:
    """Geometric means for each operator and for all, and per distribution of a counting sweep."""
    groups = grouped(results, "op")
    groups |= {"all": results} if len(groups) > 1 else {}
    text = means("Operator", groups)
    if "grid" in results[0]["row"]:
        text += "\n" + means("Distribution", grouped(results, "values"))
    return text


def grouped(results: list[Result], key: str) -> dict[str, list[Result]]:
    groups: dict[str, list[Result]] = {}
    for result in results:
        groups.setdefault(result["row"][key], []).append(result)
    return groups


def means(title: str, groups: dict[str, list[Result]]) -> str:
    header, columns = [title, "Rows"], []
    for clock in clocks_of(next(iter(groups.values()))):
        header += [f"{CLOCK_NAMES[clock]} vs eager", "losses", "vs best peer", "losses"]
        columns += [(clock, True), (clock, False)]

    def line(name: str) -> list[str]:
        cells = [name, str(len(groups[name]))]
        for column in columns:
            cells.append(f"{geometric_mean(speedup(r, *column) for r in groups[name]):.2f}x")
            cells.append(str(sum(is_loss(r, *column) for r in groups[name])))
        return cells

    return markdown(header, map(line, groups))


def bar_chart(results: list[Result], title: str, path: Path) -> None:
    clocks, places = clocks_of(results), np.arange(len(results))
    figure = Figure((4 + 3.5 * len(clocks), 1.5 + 0.24 * len(results)), layout="constrained")
    panels = figure.subplots(1, len(clocks), sharey=True, squeeze=False)[0]
    for axes, clock in zip(panels, clocks, strict=True):
        for shift, eager_only, label in ((-0.2, True, "eager PyTorch"), (0.2, False, "best peer")):
            ratios = np.array([speedup(result, clock, eager_only) for result in results])
            axes.barh(places + shift, ratios - 1, 0.4, left=1, label=f"vs {label}")
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:g}x")
        axes.set(title=CLOCK_NAMES[clock], ylim=(len(results), -1))
    panels[0].set_yticks(places, [result["row"]["name"] for result in results])
    panels[0].legend()
    figure.suptitle(f"Speed-up on {title}")
    figure.savefig(path, dpi=90)


def scatter_chart(results: list[Result], title: str, path: Path) -> None:
    clock = clocks_of(results)[0]
    figure = Figure((9, 4.5), layout="constrained")
    axes = figure.subplots()
    for op in sorted({result["row"]["op"] for result in results}):
        group = [result for result in results if result["row"]["op"] == op]
        axes.scatter([r["bytes"] for r in group], [speedup(r, clock) for r in group], 10, label=op)
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set_yscale("log", base=2)
    axes.yaxis.set_major_formatter("{x:g}x")
    axes.set(xscale="log", xlabel="Bytes moved", title=f"{CLOCK_NAMES[clock]} speed-up on {title}")
    axes.legend()
    figure.savefig(path, dpi=90)


def heat_map(results: list[Result], title: str, path: Path) -> None:
    clock = clocks_of(results)[0]
    figure = Figure((11, 5.5), layout="constrained")
    for axes, weighted in zip(figure.subplots(1, 2), (False, True), strict=True):
        worst = np.full((len(ID_EXPONENTS), len(BIN_EXPONENTS)), np.nan)
        for result in results:
            if ("weights" in result["row"]) == weighted:
                ids, bins = result["row"]["grid"]
                cell = ID_EXPONENTS.index(ids), BIN_EXPONENTS.index(bins)
                worst[cell] = np.fmin(worst[cell], speedup(result, clock))
        axes.imshow(worst, cmap="RdBu", norm=LogNorm(1 / 32, 32), origin="lower", aspect="auto")
        for y, x in np.argwhere(~np.isnan(worst)):
            color = "white" if worst[y, x] > 8 else "black"
            axes.text(x, y, f"{worst[y, x]:.1f}", ha="center", va="center", color=color)
        axes.set_xticks(range(len(BIN_EXPONENTS)), [f"$2^{{{e}}}$" for e in BIN_EXPONENTS])
        axes.set_yticks(range(len(ID_EXPONENTS)), [f"$2^{{{e}}}$" for e in ID_EXPONENTS])
        axes.set(xlabel="Bins, up to", ylabel="Ids, up to", title="Sums" if weighted else "Counts")
    figure.suptitle(
        f"Worst speed-up over the best peer in each cell, {CLOCK_NAMES[clock]}, {title}"
    )
    figure.savefig(path, dpi=90)
