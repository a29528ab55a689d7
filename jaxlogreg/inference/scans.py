"""Many candidate columns, each tested beside the same covariates."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import chdtrc

from jaxlogreg.fitting.many import warn_of_trouble
from jaxlogreg.guards import alignment
from jaxlogreg.hints import Axes, Data, Formula, PandasFrame
from jaxlogreg.inference import refits
from jaxlogreg.inference.refits import penalised_loglik
from jaxlogreg.inputs import convert
from jaxlogreg.inputs.convert import Dataset
from jaxlogreg.model.families import row_derivatives
from jaxlogreg.results import summary
from jaxlogreg.results.fits import Fit
from jaxlogreg.sources.coordinates import ROUNDING, limit_logits
from jaxlogreg.status import Status, verdict


@dataclass(frozen=True, repr=False)
class Scan:
    """One entry for each candidate."""

    names: list[str]
    coef: np.ndarray
    """From the score test, this is the one-step estimate."""
    stderr: np.ndarray
    statistic: np.ndarray
    """χ² on one degree of freedom: the score statistic, or the likelihood ratio."""
    method: np.ndarray
    """ "score", "full" or "firth"."""
    status: np.ndarray

    @property
    def p_values(self) -> np.ndarray:
        return chdtrc(1, self.statistic)

    def to_frame(self) -> PandasFrame:
        import pandas as pd

        estimates = {"candidate": self.names, "coef": self.coef, "stderr": self.stderr}
        tests = {"statistic": self.statistic, "p_value": self.p_values, "method": self.method}
        return pd.DataFrame(estimates | tests | {"status": summary.status_column(self.status)})

    def plot(self, ax: "Axes | None" = None) -> Axes:
        from jaxlogreg.plots.resampling import significance

        return significance(self.p_values, ax)

    def __repr__(self) -> str:
        return f"Scan({len(self.names):,} candidates: {summary.counts(self.status)})"


def scan(
    X: "Data | Formula | None",
    y: "Data | None" = None,
    candidates: "Data | list[str] | None" = None,
    *,
    method: str = "full",
    firth: bool | str = False,
    **options: object,
) -> Scan:
    """Test each candidate as one more column of the model.

    Args:
        X, y: the shared covariates (None for only an intercept) and outcome, or (formula, data).
        candidates: an (n, m) array or frame, or with a formula the names of columns in the data.
        method: "full" fits each model and gives likelihood ratios; "score" fits only the null.
        firth: True fits every model with Firth's penalty; "separated", only those that separate.
        **options: those of `fit`.
    """
    if method not in ("full", "score") or firth not in (False, True, "separated"):
        raise ValueError(
            'method must be "full" or "score", and firth must be False, True or "separated"'
        )
    if firth and method == "score":
        raise ValueError('firth needs method="full"')
    second = convert.second(y, options.pop("data", None))
    if candidates is None:
        raise TypeError("scan needs the candidates")
    per_row = {name: options.get(name) for name in ("weights", "offset")}
    alignment.check_rows({"X": X, "y": second, **per_row, "candidates": candidates})
    covariates = np.empty((len(second), 0)) if X is None else X
    data = refits.read(covariates, second, options, refused=("l2", *refits.NOT_FOR_RATIOS))
    names, columns = _candidates(candidates, second if convert.is_formula(X) else None, data)
    null = refits.fit_once(data, options)
    if np.isnan(null.estimates.finite_cov).any():
        raise ValueError(
            "the model of the covariates alone did not converge, so nothing can be tested"
            " against it"
        )
    results = np.empty((4, len(names)))  # coefficient, error, statistic and status
    methods = np.full(len(names), "firth" if firth is True else method, object)
    test: Callable[[np.ndarray], np.ndarray] = partial(_fits, data, null, firth is True, options)
    if method == "score":
        test = _Scores(data, null)
    for slab in refits.slabs(len(names), data):
        part = columns[:, slab].T if data.kept is None else columns[:, slab].T[:, data.kept]
        results[:, slab] = test(part)
        again = np.flatnonzero(results[3, slab] == Status.SEPARATED)
        if firth == "separated" and len(again):
            results[:, slab.start + again] = _fits(data, null, True, options, part[again])
            methods[slab.start + again] = "firth"
    status = results[3].astype(np.int8)
    warn_of_trouble(status, "candidates' fits")
    return Scan(names, results[0], results[1], results[2], methods, status)


def _candidates(candidates: Any, data_frame: object, data: Dataset) -> tuple[list[str], np.ndarray]:
    named = isinstance(candidates, list | tuple) and candidates and isinstance(candidates[0], str)
    if named or convert.is_frame(candidates):
        from jaxlogreg.inputs.frames import Frame

        frame = Frame(data_frame if named else candidates)
        names = list(candidates) if named else frame.names
        if text := [name for name in names if not isinstance(frame[name], np.ndarray)]:
            raise ValueError(f"candidates must be numbers, but {text[0]!r} holds text")
        columns = np.array([frame[name] for name in names]).T
    else:
        columns = np.asarray(convert.array("candidates", candidates))
        columns = columns[:, None] if columns.ndim == 1 else columns
        names = [str(index) for index in range(columns.shape[-1])]
    n = len(data.y if data.kept is None else data.kept)
    if columns.shape != (n, len(names)) or not names:
        raise ValueError(f"candidates must have shape ({n}, candidates), not {columns.shape}")
    return names, columns


def _fits(
    data: Dataset, null: Fit, firth: bool, options: dict[str, Any], columns: np.ndarray
) -> np.ndarray:
    """Each candidate's coefficient, error, likelihood ratio and status."""
    data = data._replace(about=data.about._replace(names=(*data.about.names, "candidate")))
    refit = partial(refits.refit, data, len(columns), options | {"firth": firth})
    fits = refit(last_column=columns)
    # Firth's penalty depends on the candidate, so each needs a null fit of its own.
    without = refit(held=1, last_column=columns) if firth else null
    gain = penalised_loglik(fits) - penalised_loglik(without)
    statistic = np.where(fits.estimates.aliased[:, -1], np.nan, np.maximum(2 * gain, 0))
    return np.stack([fits.coef[:, -1], fits.stderr[:, -1], statistic, fits.status])


class _Scores:
    """Rao's test: the null fit's residuals against what the covariates leave of a candidate."""

    def __init__(self, data: Dataset, null: Fit) -> None:
        out, self.status, self.centred = null.estimates, null.status, data.about.intercept
        design = data.rows().columns(data.about.intercept)
        offset = 0 if data.offset is None else data.offset
        z = limit_logits(out.finite_part, out.direction, design)[0] + offset
        weights = np.isfinite(z) * (1 if data.weights is None else data.weights)
        derivatives = row_derivatives(null.about.family, np.where(weights > 0, z, 0), data.y)
        _, self.slope, curvature = derivatives * weights
        self.root, self.typical = np.sqrt(curvature), int(np.argsort(curvature)[-1])
        # The columns that the null fit estimated are those with a variance.
        kept = design[0, out.finite_cov[0].diagonal() > 0]
        kept[self.centred :] -= self.centred * kept[self.centred :, self.typical, None]
        self.basis = np.linalg.qr((kept * self.root).T)[0]

    @np.errstate(all="ignore")
    def __call__(self, columns: np.ndarray) -> np.ndarray:
        level = self.centred * columns[:, self.typical, None].astype(float)
        left = columns - level
        score = -left @ self.slope
        left *= self.root
        size = np.vecdot(left, left) + level[:, 0] ** 2 * (self.root @ self.root)
        left -= left @ self.basis @ self.basis.T
        information = np.vecdot(left, left)
        aliased = information <= ROUNDING**2 * size
        status = verdict(
            valid=np.isfinite(size),
            reached=np.bool(self.status != Status.NOT_CONVERGED),
            separated=self.status == Status.SEPARATED,
            rank_deficient=aliased | (self.status == Status.RANK_DEFICIENT),
        )
        information[aliased] = np.nan
        return np.stack([score / information, information**-0.5, score**2 / information, status])
