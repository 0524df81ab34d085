"""Times the operators against their peers, prints a summary, and writes a CSV file and a chart."""

import argparse
import itertools
import json
import re
import subprocess
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import torch
from tqdm import tqdm

from torch_trt_ops._loader import build_facts

from . import (
    convolutions,
    interfaces,
    models,
    operators,
    peers,
    recipes,
    report,
    results,
    sweeps,
    timing,
)
from .networks import NETWORKS, OTHER_NETWORKS, UNSEEN_NETWORKS, Network
from .problems import Row
from .results import Line, Result

WORKLOADS = json.loads(Path(__file__).with_name("workloads.json").read_text())
MODEL_PEERS = ["compiled", "torchscript"] if peers.HAS_TORCHSCRIPT else ["compiled"]


@dataclass
class Suite:
    rows: Callable[[int], Iterable[Row]]  # of a seed
    measure: Callable[[Row, str, list[str], list[str]], Result]
    chart: Callable[[list[Result], str, Path], None]
    gpu_clocks: list[str]
    gpu_peers: list[str]


def model_suite(networks: dict[str, Network]) -> Suite:
    return Suite(
        lambda _: models.rows(networks),
        models.measure,
        report.bar_chart,
        ["gpu", "call"],
        MODEL_PEERS,
    )


SUITES = {
    "workloads": Suite(
        lambda _: WORKLOADS, operators.measure, report.bar_chart, ["gpu", "call"], [*peers.PEERS]
    ),
    "interfaces": Suite(
        lambda _: interfaces.rows(WORKLOADS), interfaces.measure, report.bar_chart, ["call"], []
    ),
    "layouts": Suite(sweeps.layout_rows, operators.measure, report.scatter_chart, ["gpu"], []),
    "counting": Suite(sweeps.counting_rows, operators.measure, report.heat_map, ["gpu"], ["cub"]),
    "recipes": Suite(
        lambda _: recipes.rows(), recipes.measure, report.bar_chart, ["gpu", "call"], []
    ),
    "models": model_suite(NETWORKS),
    "other-models": model_suite(OTHER_NETWORKS),
    "unseen-models": model_suite(UNSEEN_NETWORKS),
    "startup": Suite(
        lambda _: models.startup_rows(), models.measure_startup, report.bar_chart, ["call"], []
    ),
    "layers": Suite(
        lambda _: convolutions.layer_rows(),
        convolutions.measure,
        report.bar_chart,
        ["gpu", "call"],
        [],
    ),
    "convolutions": Suite(
        convolutions.random_rows, convolutions.measure, report.bar_chart, ["gpu"], []
    ),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("suite", nargs="?", default="workloads", choices=SUITES)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads(), help="on the CPU")
    parser.add_argument("--only", default="", help="a regular expression for the rows' names")
    parser.add_argument(
        "--peers",
        nargs="+",
        choices=[*peers.PEERS, "torchscript", "kernels"],
        help="eager always takes part",
    )
    parser.add_argument("--seed", type=int, default=0, help="of a sweep")
    parser.add_argument("--cases", type=int, default=440, help="of a sweep")
    parser.add_argument("--commit", help="to record, if git cannot tell it")
    parser.add_argument(
        "--from",
        dest="files",
        nargs="+",
        type=Path,
        metavar="CSV",
        help="instead of measuring, join and report these results of one suite",
    )
    parser.add_argument("--out", type=Path, default=Path("build/benchmarks"))
    return parser.parse_args()


def current_commit() -> str:
    command = ["git", "describe", "--always", "--dirty", "--exclude=*"]
    try:
        return subprocess.check_output(
            command, cwd=Path(__file__).parent, stderr=subprocess.DEVNULL, text=True
        ).strip()
    except (OSError, subprocess.CalledProcessError):
        return ""


def conditions_of(args: argparse.Namespace) -> Line:
    on_gpu = args.device == "cuda"
    conditions = {
        "suite": args.suite,
        "device": args.device,
        "machine": torch.cuda.get_device_name()
        if on_gpu
        else torch.cpu.get_capabilities()["cpu_name"],
        "threads": args.threads,
        "torch": torch.__version__,
        "cuda": torch.version.cuda or "",
        "version": build_facts.VERSION,
        "commit": args.commit or current_commit(),
        "seed": args.seed,
    }
    if on_gpu:
        conditions["streaming_tb_per_s"] = round(timing.streaming_bandwidth() / 1e6, 3)
    return {column: str(value) for column, value in conditions.items()}


def measure(args: argparse.Namespace) -> list[Line]:
    torch.set_num_threads(args.threads)
    suite = SUITES[args.suite]
    clocks, rivals = (
        (suite.gpu_clocks, suite.gpu_peers) if args.device == "cuda" else (["call"], [])
    )
    rivals = list(dict.fromkeys(["eager", *(args.peers or rivals)]))
    rows = itertools.islice(suite.rows(args.seed), args.cases)
    chosen = [row for row in rows if re.search(args.only, row["name"])]
    if not chosen:
        raise SystemExit(f"no row matches {args.only!r}")

    measured = []
    with torch.no_grad():
        for row in (progress := tqdm(chosen)):
            progress.set_postfix_str(row["name"], refresh=False)
            measured.append(suite.measure(row, args.device, rivals, clocks))
    conditions = conditions_of(args)
    return [line for result in measured for line in results.lines_of(result, conditions)]


def setting_of(line: Line) -> tuple[str, str, str]:
    """The suite, and the machine as a file's name and a chart's title give it."""
    if line["device"] == "cuda":
        return line["suite"], "cuda", line["machine"]
    return line["suite"], f"cpu{line['threads']}", f"{line['machine']}, threads: {line['threads']}"


def main() -> None:
    args = parse_arguments()
    lines = results.read(args.files) if args.files else measure(args)
    settings = {*map(setting_of, lines)}
    if len(settings) != 1:
        raise SystemExit(f"expected results of one suite on one machine; got {sorted(settings)}")
    suite, device, machine = settings.pop()

    args.out.mkdir(parents=True, exist_ok=True)
    stem = args.out / f"{suite}-{device}"
    results.write(lines, stem.with_suffix(".csv"))
    by_row = results.results_of(lines)
    SUITES[suite].chart(by_row, machine, stem.with_suffix(".png"))
    print(report.table(by_row), report.summary(by_row), f"Wrote {stem}.csv and .png", sep="\n")


if __name__ == "__main__":
    main()
