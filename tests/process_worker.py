"""One of the two processes of `test_processes.py`. Usage: ADDRESS RANK OUTPUT."""

import os
import pickle
import signal
import sys
from pathlib import Path

import hard_cases
import jax
import numpy as np
from oracles import quiet, simulate

import jaxlogreg as jlr

address, rank, output = sys.argv[1], int(sys.argv[2]), Path(sys.argv[3])
jax.distributed.initialize(
    address, 2, rank, coordinator_bind_address=address, heartbeat_timeout_seconds=10
)
devices, results = jax.devices(), {}


def mine(*arrays):
    cut = len(arrays[0]) // 3
    return [None if a is None else a[cut:] if rank else a[:cut] for a in arrays]


def error(*data):
    try:
        jlr.fit(*data, device=devices)
    except ValueError as raised:
        return str(raised)


with quiet():
    for name in hard_cases.NAMES:
        results[name] = jlr.fit(*mine(*hard_cases.read(name).sorted_by_label()[:4]), device=devices)

whole = simulate(0, 600, 2)
X, y = mine(*whole)
results["robust"] = jlr.fit(X, y, cov="robust", device=devices)
results["chunks"] = jlr.fit_chunks([(X[:50], y[:50]), (X[50:], y[50:])], device=devices)
with jax.enable_x64(True):
    rows = jax.NamedSharding(jax.sharding.Mesh(np.array(devices), ("rows",)), jax.P("rows"))
    sharded = [jax.make_array_from_callback(a.shape, rows, a.__getitem__) for a in whole]
results["global arrays"] = jlr.fit(*sharded)
results["nan"] = error(X * np.nan if rank else X, y)
results["shape"] = error(X, y[rank:])
results["columns"] = error(X[:, rank:], y)
output.write_bytes(pickle.dumps(results))

if rank:
    os.kill(os.getpid(), signal.SIGKILL)
jlr.fit(X, y, device=devices)
output.unlink()
