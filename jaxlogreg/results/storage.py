"""Saved models: versioned JSON that holds no training row and runs no code."""

import hashlib
import json
import math
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from jaxlogreg.core.records import Estimates
from jaxlogreg.guards.limits import check_coefficients
from jaxlogreg.inputs.checksums import Checksums
from jaxlogreg.inputs.encoding import Encoding, Factor
from jaxlogreg.inputs.model_info import Call, ModelInfo
from jaxlogreg.inputs.outcomes import Outcome
from jaxlogreg.model.families import BINOMIAL
from jaxlogreg.output.files import write_atomically
from jaxlogreg.results.quantities import Results
from jaxlogreg.status import Status

FORMAT, VERSION = "jaxlogreg model", 2

_SETTINGS = {
    "intercept": bool,
    "rows_dropped": int,
    "has_offset": bool,
    "offset_column": str | None,
    "has_weights": bool,
    "weights_column": str | None,
    "weight_kind": str | None,
    "firth": bool,
    "cov": str,
    "dtype": str,
    "result_dtype": str,
    "device": str,
}
_CALL = {
    "solver": str,
    "max_iter": int,
    "line_search": bool,
    "allows_firth": bool,
    "estimator": bool,
}
_COUNTS = ("n_iter", "n_rows", "uneven_weights", "n_clusters")
_NUMBERS = (
    *("coef", "finite_part", "direction", "aliased", "finite_cov"),
    *("cost", "loglik", "null_loglik", "saturated_loglik", "n_obs", "l2", *_COUNTS),
)
"""The file's own list. A change to it, or to the tables above, needs a new version."""
_DAMAGE = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError)
"""What JSON of the wrong structure can raise while it is being restored."""


def write(fit: Results, path: str | PathLike[str]) -> None:
    about, encoding, sums = fit.about, fit.about.encoding, fit.about.checksums
    if about.family != BINOMIAL:
        raise ValueError("only a fit of the logistic loss can be saved: a model file holds no code")
    other, event = (
        v if isinstance(v, str | int | float | None) else str(v) for v in about.outcome.labels
    )
    numbers = {name: getattr(fit.estimates, name)[0] for name in _NUMBERS}
    model = {
        "format": FORMAT,
        "version": VERSION,
        "status": fit.status.name,
        "names": fit.names,
        "outcome": {"name": about.outcome.name, "event": event, "other": other},
        **{name: _plain(values.astype(float).tolist()) for name, values in numbers.items()},
        "null_space": _null_vectors(fit.estimates),
        "checksums": sums and _plain([sums.rows, sums.outcome, *sums.columns]),
        "settings": {name: getattr(about, name) for name in _SETTINGS},
        "call": {name: getattr(about.call, name) for name in _CALL},
        "design": encoding and _design(encoding),
    }
    text = json.dumps(model | {"sha256": _checksum(model)}, indent=1, allow_nan=False)
    with write_atomically(path) as temporary:
        temporary.write_text(text + "\n")


def _design(encoding: Encoding) -> dict[str, Any]:
    return {
        "terms": [[factor._asdict() for factor in term] for term in encoding.terms],
        "term_of_column": encoding.term_of_column,
        "levels": encoding.levels,
        "transforms": _plain(encoding.state),
    }


def _null_vectors(estimates: Estimates) -> list[Any] | None:
    """For each dropped column, the [place, value] pairs of its null vector. None if not known."""
    dropped = np.flatnonzero(estimates.aliased[0])
    if estimates.null_space is None:
        return None if len(dropped) else []
    vectors = estimates.null_space[0].T[dropped]
    return _plain([[[j, vector[j]] for j in np.flatnonzero(vector)] for vector in vectors])


def read(path: str | PathLike[str]) -> tuple[Estimates, ModelInfo]:
    try:
        model = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f"{path} is damaged, or is not a jaxlogreg model: it is not JSON ({error})"
        ) from None
    if not isinstance(model, dict) or model.get("format") != FORMAT:
        raise ValueError(f"{path} is not a jaxlogreg model")
    version = model.get("version")
    if isinstance(version, int) and version > VERSION:
        raise ValueError(
            f"{path} is in format version {version}, which is newer than this jaxlogreg reads"
            f" ({VERSION}): upgrade it"
        )
    try:
        stated = model.pop("sha256")
        current = _from_version_1(model) if version == 1 else model
        about = _restore_info(current)
        estimates = _restore_estimates(current, len(about.names))
        if stated != _checksum(model):
            raise ValueError("its contents do not match its checksum")
    except _DAMAGE as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is damaged: {cause}") from None
    return estimates, about


def _from_version_1(model: dict[str, Any]) -> dict[str, Any]:
    """What version 1 did not record is unknown, and its weights were always counts."""
    weights = {"has_weights": False, "weights_column": None, "weight_kind": "counts"}
    return model | {
        "version": 2,
        **dict.fromkeys(("n_rows", "uneven_weights", "n_clusters"), "nan"),
        "null_space": None,
        "checksums": None,
        "settings": model["settings"] | weights | {"result_dtype": model["settings"]["dtype"]},
        "call": Call(allows_firth=model["settings"]["cov"] == "classical")._asdict(),
        "design": model["design"] and model["design"] | {"term_of_column": None},
    }


def _typed(values: dict[str, Any], types: dict[str, Any]) -> dict[str, Any]:
    for name, kind in types.items():
        if not isinstance(values[name], kind) or (kind is int and not 0 <= values[name] < 2**63):
            raise ValueError(f"its setting {name!r} is not valid")
    return {name: values[name] for name in types}


def _restore_info(model: dict[str, Any]) -> ModelInfo:
    names, outcome = tuple(model["names"]), model["outcome"]
    check_coefficients(len(names))
    settings, sums = _typed(model["settings"], _SETTINGS), model["checksums"]
    if sums is not None:
        columns = np.array(sums[2:], float).reshape(len(names))
        sums = Checksums(int(sums[0]), float(sums[1]), columns)
    dtypes = {settings["dtype"], settings["result_dtype"]}
    if model["version"] != VERSION or not dtypes <= {"float32", "float64"}:
        raise ValueError("its version or settings are not valid")
    about = ModelInfo(
        names,
        outcome=Outcome(outcome["name"], (outcome["other"], outcome["event"])),
        call=Call(**_typed(model["call"], _CALL)),
        checksums=sums,
        **settings,
    )
    if (design := model["design"]) is None:
        return about
    terms = [[Factor(**factor) for factor in term] for term in design["terms"]]
    state, places = _rich(design["transforms"]), design["term_of_column"]
    features = list(about.features)
    encoding = Encoding(terms, about.intercept, design["levels"], state, features, places)
    if places and (len(places) != len(features) or set(places) - set(range(len(terms)))):
        raise ValueError("its columns do not match its terms")
    # Listing the columns also refuses any term that a formula may not hold.
    if not all(isinstance(name, str) for name in encoding.columns):
        raise ValueError("a column's name is not text")
    return about._replace(encoding=encoding)


def _restore_estimates(model: dict[str, Any], d: int) -> Estimates:
    estimates = Estimates.blank(1, d)
    estimates.status[0] = Status[model["status"]]
    for name in _NUMBERS:
        values, place = np.array(model[name], float), getattr(estimates, name)
        if values.shape != place.shape[1:]:
            raise ValueError(f"{name} has shape {values.shape}, but there are {d} names")
        most = 2**31 if name == "n_iter" else 2**53
        if name in _COUNTS and not (0 <= values < most or (np.isnan(values) and name != "n_iter")):
            raise ValueError(f"{name} is {values:g}, which is not a count")
        place[0] = values
    estimates.promoted[0] = 0  # the settings name the precision that finished the fit
    if model["null_space"]:
        estimates.null_space = np.zeros((1, d, d))
        dropped = np.flatnonzero(estimates.aliased[0])
        for column, pairs in zip(dropped, model["null_space"], strict=True):
            for place, value in pairs:
                estimates.null_space[0, place, column] = value
    return estimates


def _plain(value: object) -> Any:
    """As strict JSON. Non-finite numbers become text, and arrays and dicts are tagged."""
    if isinstance(value, np.ndarray) and value.ndim:
        return {"array": _plain(value.tolist())}
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.item())
    if isinstance(value, dict):
        return {"items": _plain(list(value.items()))}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _rich(value: object) -> Any:
    """The inverse of `_plain`, for the state of a formula's transforms."""
    if isinstance(value, dict):
        return np.array(value["array"], float) if "array" in value else dict(_rich(value["items"]))
    return list(map(_rich, value)) if isinstance(value, list) else value


def _checksum(model: dict[str, Any]) -> str:
    """Of the values, so that a file survives being reformatted."""
    canonical = json.dumps(json.loads(json.dumps(model), parse_int=float), sort_keys=True)
    return hashlib.sha256(canonical.encode()).hexdigest()
