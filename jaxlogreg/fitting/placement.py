"""Chooses the device, and the source that suits the data's size and whereabouts."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeAlias

import jax
import numpy as np

from jaxlogreg.core.options import Algorithm, FitOptions
from jaxlogreg.inputs.convert import Dataset, on_host
from jaxlogreg.inputs.model_info import ModelInfo
from jaxlogreg.runtime.scope import host
from jaxlogreg.sources import InMemory, Mapped, Sharded, Source, Stacked, processes
from jaxlogreg.sources.shapes import BUFFER

Devices = list[jax.Device]
Choice: TypeAlias = "str | jax.Device | Sequence[jax.Device] | None"

# Multiply-adds in one sweep, from which a GPU is expected to repay the transfer.
_WORTH_A_GPU = 2**30


def resolve(device: Choice, X: object) -> Devices:
    """The devices asked for, or else those that hold X. Empty means that the choice is ours."""
    if device is None:
        if not isinstance(X, jax.Array) or isinstance(X, jax.core.Tracer) or on_host(X):
            return []
        places = X.sharding.devices_indices_map(X.shape)
        return sorted(places, key=lambda device: (places[device][0].start or 0, device.id))
    if isinstance(device, str):
        try:
            return jax.local_devices(backend=device)[:1]
        except RuntimeError as error:
            raise ValueError(f"device={device!r} is not available: {error}") from None
    devices = list(device) if isinstance(device, list | tuple) else [device]
    if not devices or not all(isinstance(each, jax.Device) for each in devices):
        raise ValueError(
            f'device must be "cpu", "gpu", a JAX device or a list of them, not {device!r}'
        )
    return devices


def by_work(work: float, size: int) -> Devices:
    """A GPU, if there is one, the work repays it, and `size` bytes fit in half of its memory."""
    if work >= _WORTH_A_GPU and (gpu := _gpu()) and 2 * size < gpu.memory_stats()["bytes_limit"]:
        return [gpu]
    return [host()]


@cache
def _gpu() -> jax.Device | None:
    return jax.local_devices()[0] if jax.default_backend() == "gpu" else None


def spans_processes(devices: Devices) -> bool:
    return len({device.process_index for device in devices}) > 1


def name(devices: Devices) -> str:
    return devices[0].device_kind + (f" × {len(devices)}" if len(devices) > 1 else "")


def host_only(options: FitOptions) -> str | None:
    """The option, if any, that needs all of a dataset's rows in this process's memory."""
    if options.method.penalty.needs_all_rows:
        return options.method.penalty.name
    if options.iterate is not None:
        return options.algorithm.value
    return "cluster" if options.cov == "cluster" else None


def _needs_one_block(options: FitOptions) -> bool:
    return options.method.penalty.needs_all_rows or options.iterate is not None


def for_options(options: FitOptions, devices: Devices, chosen: bool) -> Devices:
    """The devices, once options that only the host serves have had their say."""
    if (option := host_only(options)) is None:
        return devices
    # Descent puts itself on the one device that it is given.
    elsewhere = chosen and devices != [host()] and options.algorithm != Algorithm.DESCENT
    if len(devices) > 1 or elsewhere:
        raise ValueError(
            f"{option} cannot run on {name(devices)}: pass the data as NumPy arrays, and leave"
            " device out"
        )
    return [host()]


def is_large(n: int, p: int, options: FitOptions) -> bool:
    """Whether a dataset is swept in windows, since it does not fit a tile's buffer."""
    return not _needs_one_block(options) and (n + 1024) * (p + 4) > BUFFER


def one_source(
    data: Dataset, options: FitOptions, devices: Devices, chosen: bool
) -> tuple[Source, str]:
    """The source for one fit, and the name of its device."""
    n, p = data.X.shape
    mapped = isinstance(data.X, np.memmap) and data.X.size > BUFFER
    if mapped and _needs_one_block(options):
        option = host_only(options)
        raise ValueError(f"{option} needs X in memory, not a memmap: pass numpy.array(X)")
    stays = mapped or host_only(options)
    place = devices or ([host()] if stays else by_work(n * p * p, data.X.nbytes))
    devices = for_options(options, place, chosen)
    local = [device for device in devices if device.process_index == host().process_index]
    whole = not getattr(data.X, "is_fully_addressable", True)
    source: Any
    if local != [host()] or whole:
        source = Sharded.of(data.X, data.y, data.weights, data.offset, devices if whole else local)
    elif mapped:
        source = Mapped(data.rows(), data.X)
    elif len(devices) > 1 or is_large(n, p, options):
        source = InMemory(data.rows())
    else:
        source = Stacked(data.rows(), 1)
    if spans_processes(devices):
        source = processes.Joined(source, summed_already=whole)
    return source, name(place if options.algorithm == Algorithm.DESCENT else devices)


@contextmanager
def together(devices: Devices) -> Iterator[Callable[..., None]]:
    """Across processes, an error in this block is raised in all, and their models must agree."""
    if len(devices) < 2 or not spans_processes(devices):
        yield lambda *_: None
        return
    model = []

    def agree(about: ModelInfo, *settings: object) -> None:
        values = [a.tolist() if isinstance(a, np.ndarray) else a for a in settings]
        # Functions print with their addresses, which differ between processes.
        model.append(re.sub(r" at 0x\w+", "", repr([about.names, about.outcome.labels[1], values])))

    try:
        yield agree
    except Exception as error:
        processes.first_message(f"{type(error).__name__}: {error}")
        raise
    if message := processes.first_message(None):
        raise ValueError(message)
    if not processes.all_equal(model[0]):
        raise ValueError(
            "the processes disagree on the columns, the event or the options: each must pass the"
            " same"
        )


def any_process(source: Source, fault: str | None) -> str | None:
    """The first fault that any process found in its rows."""
    return processes.first_message(fault) if isinstance(source, processes.Joined) else fault
