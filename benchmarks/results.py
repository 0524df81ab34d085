"""Results as CSV: one line per row and contender, with the conditions of its measurement.

A row starts with our own line, which also describes its problem.
"""

import csv
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

Result = dict[str, Any]  # of one row
Line = dict[str, str]

# From a key of a result to its column. The first kind of key holds a value per contender.
CONTENDER_COLUMNS = {
    "gpu": "gpu_us",
    "call": "call_us",
    "first call": "first_call_s",
    "peak bytes": "peak_bytes",
    "error": "error",
    "dropped": "dropped",
}
ROW_COLUMNS = {"bytes": "bytes", "limit": "limit_us", "kernel": "kernel"}
TEXT_COLUMNS = ("dropped", "kernel")


def _cell(value: Any) -> str:
    """A float keeps five digits, written out in full."""
    return str(float(f"{value:.5g}") if isinstance(value, float) else value)


def lines_of(result: Result, conditions: Line) -> Iterator[Line]:
    measured = {c: result[key] for key, c in CONTENDER_COLUMNS.items() if key in result}
    for name in dict.fromkeys(["ours", *(name for values in measured.values() for name in values)]):
        line = {"row": result["row"]["name"], "contender": name, "eager": name in result["eager"]}
        line |= {column: values.get(name, "") for column, values in measured.items()}
        if name == "ours":
            line |= {column: result[key] for key, column in ROW_COLUMNS.items() if key in result}
            line["problem"] = json.dumps(result["row"], separators=(",", ":"))
        yield {column: _cell(value) for column, value in line.items()} | conditions


def results_of(lines: Iterable[Line]) -> list[Result]:
    results: list[Result] = []
    for line in lines:
        name = line["contender"]
        if name == "ours":
            results.append({"row": json.loads(line["problem"]), "eager": []})
            results[-1] |= _values(line, ROW_COLUMNS)
        if line["eager"] == "True":
            results[-1]["eager"].append(name)
        for key, value in _values(line, CONTENDER_COLUMNS).items():
            results[-1].setdefault(key, {})[name] = value
    return results


def _values(line: Line, columns: dict[str, str]) -> dict[str, Any]:
    return {
        key: line[column] if column in TEXT_COLUMNS else float(line[column])
        for key, column in columns.items()
        if line.get(column)
    }


def write(lines: list[Line], path: Path) -> None:
    columns = dict.fromkeys(column for line in lines for column in line)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(lines)


def read(paths: Iterable[Path]) -> list[Line]:
    return [line for path in paths for line in csv.DictReader(path.read_text().splitlines())]
