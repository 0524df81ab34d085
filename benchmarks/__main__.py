"""Races the operators against their peers, and writes a results file, a table and a chart."""

import argparse
import itertools
import json
import platform
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import torch
from tqdm import tqdm

from . import convolutions, interfaces, models, peers, race, recipes, report, sweeps, timing
from .networks import NETWORKS, OTHER_NETWORKS
from .problems import Row
from .race import Result

WORKLOADS = json.loads(Path(__file__).with_name("workloads.json").read_text())
MODEL_PEERS = ["compiled", "torchscript"]


@dataclass
class Suite:
    rows: Callable[[int], Iterable[Row]]  # of a seed
    race: Callable[[Row, str, list[str], list[str]], Result]
    chart: Callable[[list[Result], str, Path], None]
    gpu_clocks: list[str]
    gpu_peers: list[str]


SUITES = {
    "workloads": Suite(
        lambda _: WORKLOADS, race.race, report.bar_chart, ["gpu", "call"], [*peers.PEERS]
    ),
    "interfaces": Suite(
        lambda _: interfaces.rows(WORKLOADS), interfaces.race, report.bar_chart, ["call"], []
    ),
    "layouts": Suite(sweeps.layout_rows, race.race, report.scatter_chart, ["gpu"], []),
    "counting": Suite(sweeps.counting_rows, race.race, report.heat_map, ["gpu"], ["cub"]),
    "recipes": Suite(lambda _: recipes.rows(), recipes.race, report.bar_chart, ["gpu", "call"], []),
    "models": Suite(
        lambda _: models.rows(NETWORKS), models.race, report.bar_chart, ["gpu", "call"], MODEL_PEERS
    ),
    "other-models": Suite(
        lambda _: models.rows(OTHER_NETWORKS),
        models.race,
        report.bar_chart,
        ["gpu", "call"],
        MODEL_PEERS,
    ),
    "startup": Suite(
        lambda _: models.startup_rows(), models.race_startup, report.bar_chart, ["call"], []
    ),
    "layers": Suite(
        lambda _: convolutions.layer_rows(),
        convolutions.race,
        report.bar_chart,
        ["gpu", "call"],
        [],
    ),
    "convolutions": Suite(
        convolutions.random_rows, convolutions.race, report.bar_chart, ["gpu"], []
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
    parser.add_argument("--out", type=Path, default=Path("build/benchmarks"))
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    torch.set_num_threads(args.threads)
    on_gpu = args.device == "cuda"
    suite = SUITES[args.suite]
    clocks, rivals = (suite.gpu_clocks, suite.gpu_peers) if on_gpu else (["call"], [])
    rivals = list(dict.fromkeys(["eager", *(args.peers or rivals)]))
    rows = itertools.islice(suite.rows(args.seed), args.cases)

    results = []
    with torch.no_grad():
        for row in (progress := tqdm([row for row in rows if re.search(args.only, row["name"])])):
            progress.set_postfix_str(row["name"], refresh=False)
            results.append(suite.race(row, args.device, rivals, clocks))
    if not results:
        raise SystemExit(f"no row matches {args.only!r}")

    machine = (
        torch.cuda.get_device_name()
        if on_gpu
        else f"{platform.machine()} CPU, threads: {args.threads}"
    )
    conditions = {"machine": machine, "torch": torch.__version__, "seed": args.seed}
    if on_gpu:
        conditions["streaming TB/s"] = round(timing.streaming_bandwidth() / 1e6, 3)
    args.out.mkdir(parents=True, exist_ok=True)
    stem = args.out / f"{args.suite}-{'cuda' if on_gpu else f'cpu{args.threads}'}"
    stem.with_suffix(".json").write_text(json.dumps({**conditions, "results": results}))
    text = f"{conditions}\n\n{report.table(results)}\n{report.summary(results)}"
    stem.with_suffix(".md").write_text(text)
    suite.chart(results, machine, stem.with_suffix(".png"))
    print(text, f"Wrote {stem}.json, .md and .png", sep="\n")


if __name__ == "__main__":
    main()
