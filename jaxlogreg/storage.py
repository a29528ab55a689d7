"""Saved models: versioned JSON that holds no training row and runs no code."""

import hashlib
import json
import math
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from jaxlogreg.about import About
from jaxlogreg.core import records
from jaxlogreg.engine.tables import Estimates
from jaxlogreg.files import write_atomically
from jaxlogreg.frames.encoding import Encoding, Factor
from jaxlogreg.limits import check_coefficients
from jaxlogreg.objective import logistic_loss
from jaxlogreg.outcome import Outcome
from jaxlogreg.results import Fit
from jaxlogreg.status import Status

FORMAT, VERSION = "jaxlogreg model", 1

_SETTINGS = {
    "intercept": bool,
    "rows_dropped": int,
    "has_offset": bool,
    "offset_column": str | None,
    "firth": bool,
    "cov": str,
    "dtype": str,
    "device": str,
}
_NUMBERS = [name for name, _ in records.ESTIMATES if name != "status"]


def save(fit: Fit, path: str | PathLike[str]) -> None:
    about, encoding = fit.about, fit.about.encoding
    if about.loss is not logistic_loss:
        raise ValueError(
            "a fit with a custom loss cannot be saved, since a model file holds no code"
        )
    other, event = (
        v if isinstance(v, str | int | float | None) else str(v) for v in about.outcome.labels
    )
    model = {
        "format": FORMAT,
        "version": VERSION,
        "status": fit.status.name,
        "names": fit.names,
        "outcome": {"name": about.outcome.name, "event": event, "other": other},
        **{name: _plain(getattr(fit.estimates, name)[0].tolist()) for name in _NUMBERS},
        "settings": {name: getattr(about, name) for name in _SETTINGS},
        "design": (
            encoding
            and {
                "terms": [[factor._asdict() for factor in term] for term in encoding.terms],
                "levels": encoding.levels,
                "transforms": _plain(encoding.state),
            }
        ),
    }
    text = json.dumps(model | {"sha256": _checksum(model)}, indent=1, allow_nan=False)
    with write_atomically(path) as temporary:
        temporary.write_text(text + "\n")


def load(path: str | PathLike[str]) -> Fit:
    """Read a model that `Fit.save` wrote. It predicts exactly as the original did."""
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
        fit = _restore(model)
        if stated != _checksum(model):
            raise ValueError("its contents do not match its checksum")
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is damaged: {cause}") from None
    return fit


def _restore(model: dict[str, Any]) -> Fit:
    names, outcome = tuple(model["names"]), model["outcome"]
    check_coefficients(len(names))
    settings = {name: model["settings"][name] for name in _SETTINGS}
    typed = all(isinstance(settings[name], kind) for name, kind in _SETTINGS.items())
    if model["version"] != VERSION or not typed or settings["dtype"] not in ("float32", "float64"):
        raise ValueError("its version or settings are not valid")
    about = About(
        names, outcome=Outcome(outcome["name"], (outcome["other"], outcome["event"])), **settings
    )
    if (design := model["design"]) is not None:
        terms = [[Factor(**factor) for factor in term] for term in design["terms"]]
        encoding = Encoding(
            terms,
            about.intercept,
            design["levels"],
            _rich(design["transforms"]),
            list(about.features),
        )
        if not all(
            isinstance(name, str) for name in encoding.columns
        ):  # this also checks each term
            raise ValueError("a column's name is not text")
        about = about._replace(encoding=encoding)
    estimates = Estimates.blank(1, len(names))
    estimates.status[0] = Status[model["status"]]
    for name in _NUMBERS:
        values, place = np.array(model[name], float), getattr(estimates, name)
        if values.shape != place.shape[1:]:
            raise ValueError(f"{name} has shape {values.shape}, but there are {len(names)} names")
        place[0] = values
    return Fit(estimates, about)


def _plain(value: Any) -> Any:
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


def _rich(value: Any) -> Any:
    if isinstance(value, dict):
        return np.array(value["array"], float) if "array" in value else dict(_rich(value["items"]))
    return list(map(_rich, value)) if isinstance(value, list) else value


def _checksum(model: dict[str, Any]) -> str:
    """Of the values, so that a file survives being reformatted."""
    canonical = json.dumps(json.loads(json.dumps(model), parse_int=float), sort_keys=True)
    return hashlib.sha256(canonical.encode()).hexdigest()
