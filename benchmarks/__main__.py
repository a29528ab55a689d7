"""Times jaxlogreg beside its peers, and writes each suite's results as JSON and as a plot."""

import argparse
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import jax

from benchmarks import curves, files, fits, measure, report, verbs
from benchmarks.fits import Settings
from benchmarks.measure import Contest

SUITES: dict[str, Callable[[Settings], Iterator[Contest]]] = {
    "cpu": fits.cpu,
    "quick": fits.quick,
    "awkward": fits.awkward,
    "gpu": fits.gpu,
    "verbs": verbs.verbs,
    "files": files.files,
    "solvers": curves.solvers,
    "routes": curves.routes,
    "growth": curves.growth,
}


def shape(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[1-9]\d*(x[1-9]\d*){1,2}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not ROWSxCOLUMNS or FITSxROWSxCOEFFICIENTS")
    return tuple(map(int, text.split("x")))


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    what = parser.add_mutually_exclusive_group()
    what.add_argument("--suite", nargs="+", choices=[*SUITES, "memory"], default=["cpu"])
    what.add_argument(
        "--shapes",
        nargs="+",
        type=shape,
        help="such as 50000x10 for one fit, or 1000x80x3 for a batch",
    )
    parser.add_argument("--dtype", choices=["float64", "float32"], default="float64")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument(
        "--seconds",
        type=float,
        default=3,
        help="of warm rounds for each row; there are at least three",
    )
    parser.add_argument("--out", type=Path, default=Path("benchmark-results"))
    options = parser.parse_args(arguments)
    if "gpu" in (options.device, *options.suite) and jax.default_backend() != "gpu":
        parser.error("JAX sees no GPU")

    def shapes(settings: Settings) -> Iterator[Contest]:
        return (
            (fits.one_fit if len(each) == 2 else fits.batch)(settings, *each)
            for each in options.shapes
        )

    settings = Settings(options.dtype, options.device)
    options.out.mkdir(parents=True, exist_ok=True)
    for suite in ["shapes"] if options.shapes else options.suite:
        records = []
        if suite == "memory":
            records.append(files.larger_than_memory())
            print(records[0])
        else:
            for contest in SUITES.get(suite, shapes)(settings):
                jax.clear_caches()  # so that every first call pays for its compilation
                records.append(measure.run(contest, options.seconds))
                print(report.describe(records[-1]), flush=True)
            report.plot(suite, records, options.out / f"{suite}.png")
        results = {"suite": suite, **settings._asdict(), **report.environment(), "results": records}
        (options.out / f"{suite}.json").write_text(
            json.dumps(results, indent=1, ensure_ascii=False) + "\n", "utf-8"
        )


if __name__ == "__main__":
    main()
