"""The data of the two classic exercises. `data/README.md` gives their origin."""

from os import PathLike
from pathlib import Path

import numpy as np


def _shipped(name: str) -> Path:
    """A wheel carries the folder inside the package; a checkout has it at the top."""
    package = Path(__file__).parent
    return (package if (package / "data").is_dir() else package.parent) / "data" / name


def admissions(folder: str | PathLike[str] | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Two exam scores and admission, for 80 simulated students.

    With a folder, the course's own `ex4x.dat` and `ex4y.dat` are read from it instead.
    """
    if folder is not None:
        return np.loadtxt(Path(folder, "ex4x.dat")), np.loadtxt(Path(folder, "ex4y.dat"))
    table = np.loadtxt(_shipped("admissions_simulated.csv"), delimiter=",", skiprows=1)
    return table[:, :2], table[:, 2]


def iris() -> tuple[np.ndarray, np.ndarray]:
    """Petal length and width of Fisher's irises: setosa (1) against versicolor (0)."""
    table = np.loadtxt(_shipped("iris.csv"), str, delimiter=",", skiprows=1)
    table = table[table[:, 4] != "virginica"]
    return table[:, 2:4].astype(float), 1.0 * (table[:, 4] == "setosa")
