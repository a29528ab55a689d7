"""One fit across several machines. Each process passes only its own rows.

By hand, on each machine:  python several_machines.py FIRST_HOST:PORT PROCESSES RANK
Under Slurm:               srun --ntasks=4 python several_machines.py
"""

import sys

import jax
import numpy as np

import jaxlogreg as jlr

if len(sys.argv) > 1:
    jax.distributed.initialize(
        sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), heartbeat_timeout_seconds=30
    )
else:
    jax.distributed.initialize(heartbeat_timeout_seconds=30)

# Load this process's share here. The row counts need not be equal.
rank = jax.process_index()
random = np.random.default_rng(rank)
X = random.normal(size=(10_000 * (rank + 1), 2))
y = random.logistic(size=len(X)) < X @ [1.0, -0.5]

fit = jlr.fit(X, y, device=jax.devices())
if rank == 0:
    print(fit.summary())
