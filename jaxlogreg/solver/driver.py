"""Runs the loop one step at a time when its history is wanted."""

from typing import Any

import numpy as np

from jaxlogreg.core.loop import SPENT
from jaxlogreg.core.options import FitOptions
from jaxlogreg.kernels.estimates import Progress, Start
from jaxlogreg.sources.coordinates import Coordinates
from jaxlogreg.sources.source import Source


def advance(
    source: Source,
    options: FitOptions,
    start: Start,
    rotation: Coordinates | None,
    paths: list[Any] | None,
) -> Progress:
    """`source.newton`, which also writes [J, *θ] into each fit's path at the place of its step."""
    if paths is None:
        return source.newton(options, start, rotation)
    one_step = Start(
        np.broadcast_to(start.data, (source.size, start.data.shape[1])).copy(), start.d
    )
    one_step.max_iter[:], one_step.stragglers[:] = start.n_iter, 0
    state = source.newton(options, one_step, rotation)
    going = np.arange(source.size)
    while True:
        points = np.column_stack(
            [state.cost, rotation.to_user(state.coef) if rotation else state.coef]
        )
        for fit in going:
            paths[fit][int(state.n_iter[fit]) :] = [points[fit]]
        going = np.flatnonzero((state.stop_reason == SPENT) & (state.n_iter < start.max_iter))
        if not len(going):
            state.history = paths
            return state
        one_step.coef[:], one_step.n_iter[:], one_step.max_iter[:] = (
            state.coef,
            state.n_iter,
            state.n_iter + 1,
        )
        state.put(going, source.newton(options, one_step, rotation).take(going))
