"""Real processes on loopback, holding different numbers of rows."""

import os
import pickle
import socket
import subprocess
import sys
from pathlib import Path

import hard_cases
import pytest
from oracles import assert_same_fit, newton, simulate

HERE = Path(__file__).parent


def run_both(script, arguments):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    environment = {
        name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")
    }
    environment |= {
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": "1",
        "JAX_COORDINATOR_BIND_ADDRESS": address,
    }
    commands = ([sys.executable, script, address, *arguments(str(rank))] for rank in range(2))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    processes = [subprocess.Popen(command, env=environment, **pipes) for command in commands]
    try:
        return [(process.communicate(timeout=240)[0], process.returncode) for process in processes]
    finally:
        for process in processes:
            process.kill()


def test_the_example():
    (printed, first), (_, second) = run_both(
        HERE.parent / "examples/several_machines.py", lambda rank: ["2", rank]
    )
    assert (first, second) == (0, 0), printed
    assert "on 30,000 observations" in printed


@pytest.mark.skipif(os.name != "posix", reason="one process kills itself by signal")
def test_both_get_the_same_fit_the_same_errors_and_an_end(tmp_path):
    (printed, survivor), _ = run_both(
        HERE / "process_worker.py", lambda rank: [rank, tmp_path / rank]
    )
    assert (tmp_path / "0").exists(), printed
    assert survivor != 0
    X, y = simulate(0, 600, 2)
    for rank in "01":
        results = pickle.loads((tmp_path / rank).read_bytes())
        for name in hard_cases.NAMES:
            hard_cases.read(name).check(results[name])
        assert_same_fit(results["robust"], newton(X, y, cov="robust"), 1e-9)
        assert_same_fit(results["chunks"], newton(X, y), 1e-9)
        assert_same_fit(results["global arrays"], newton(X, y), 1e-9)
        assert "in process 1: X is NaN in row 0" in results["nan"]
        assert "y has shape" in results["shape"]
        assert "disagree" in results["columns"]
