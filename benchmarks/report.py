"""Benchmark records as a line of text, and as a picture."""

import os
import platform
from importlib import metadata
from pathlib import Path
from typing import Any

import jax
from matplotlib.figure import Figure

from benchmarks.measure import OURS
from jaxlogreg.runtime.workers import CORES

Record = dict[str, Any]

_PACKAGES = [
    "jaxlogreg",
    "jax",
    "jaxlib",
    "numpy",
    "optax",
    "pandas",
    "scikit-learn",
    "glum",
    "statsmodels",
    "firthmodels",
    "torch",
]
_AXES = {"routes": "columns", "growth": "rows in all"}


def environment() -> Record:
    installed = {each.name.lower(): each.version for each in metadata.distributions()}
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    processor = next(
        (line.partition(": ")[2] for line in lines if line.startswith("model name")),
        platform.processor(),
    )
    return {
        "versions": (
            {"python": platform.python_version()}
            | {name: installed.get(name) for name in _PACKAGES}
        ),
        "hardware": {
            "processor": processor,
            "cores": CORES,
            "system": platform.system(),
            "devices": [device.device_kind for device in jax.devices()],
        },
        "settings": {
            name: value
            for name, value in os.environ.items()
            if name.startswith(("OPENBLAS_", "OMP_", "XLA_", "JAXLOGREG_GPU"))
        },
    }


def describe(record: Record) -> str:
    lines = [record["name"]]
    if "ratio" in record:
        target = f" (target {record['target']}×)" if record["target"] else ""
        lines[0] += f": {record['ratio']:.1f}× {record['baseline']}{target}"
    for name, result in record["entrants"].items():
        if "missing" in result:
            lines.append(f"  {name:26} not run: {result['missing']} is not installed")
            continue
        error = "" if result["error"] is None else f"  error {result['error']:.0e}"
        lines.append(
            f"  {name:26} {result['warm_s'] * 1e3:10.2f} ms  first call {result['first_s']:6.2f}"
            f" s{error}"
        )
    return "\n".join(lines)


def plot(suite: str, records: list[Record], path: Path) -> None:
    figure = Figure((8, 4.8), layout="constrained")
    ax = figure.subplots()
    if records[0]["x"] is None:
        names = [record["name"] for record in records]
        ratios = [record.get("ratio", 0) for record in records]
        ax.bar_label(ax.barh(names, ratios, log=any(ratios)), fmt="%.1f×", padding=3)
        ax.plot(
            [record["target"] or float("nan") for record in records],
            names,
            "k|",
            markersize=14,
            label="target",
        )
        ax.axvline(1, color="grey")
        ax.set(xlabel=f"baseline's time ÷ {OURS}'s", ylim=(len(names) - 0.5, -0.5))
    else:
        for name in dict.fromkeys(name for record in records for name in record["entrants"]):
            points = [
                (record["x"], record["entrants"][name])
                for record in records
                if name in record["entrants"]
            ]
            if suite == "solvers":
                ax.loglog(
                    [r["warm_s"] for _, r in points],
                    [max(r["error"], 1e-16) for _, r in points],
                    "o-",
                    label=name,
                )
                ax.set(xlabel="seconds", ylabel="relative error")
            else:
                ax.loglog(
                    [x for x, _ in points], [r["warm_s"] for _, r in points], "o-", label=name
                )
                ax.set(xlabel=_AXES[suite], ylabel="seconds")
    ax.legend()
    figure.savefig(path, dpi=110)
