"""Fits a memmap for `test_scale.py`, and measures resident memory. Usage: FOLDER."""

import os
import pickle
import re
import sys
from pathlib import Path

import numpy as np

import jaxlogreg as jlr

folder = Path(sys.argv[1])
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])  # each core has its own buffers


def resident(field):
    """In bytes, mapped pages included: VmRSS is the present amount, and VmHWM the peak."""
    return 1024 * int(re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())[1])


y = np.load(folder / "y.npy")
some = slice(120_000)
jlr.fit(np.load(folder / "X.npy", mmap_mode="r")[some], y[some])  # compiling takes memory too

X, before = np.load(folder / "X.npy", mmap_mode="r"), resident("VmRSS")
fit = jlr.fit(X, y)
to_fit = resident("VmHWM") - before
X.max()
to_read = resident("VmHWM") - before
(folder / "results").write_bytes(pickle.dumps((fit, to_fit, to_read)))
