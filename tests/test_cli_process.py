"""What only a whole process shows: its imports, its cache and its locale."""

import json
import os
import subprocess
import sys
import zlib

import pytest

CSV = "a,größe,y\n" + "".join(f"{row % 7},{'xé'[row % 2]},{row % 3 % 2}\n" for row in range(30))


@pytest.fixture
def run(tmp_path):
    (tmp_path / "data.csv").write_text(CSV, "utf-8")
    inherited = {key: value for key, value in os.environ.items() if "COMPILATION" not in key}

    def run(line, **environment):
        """Its output, the modules that it imported, and anything else on standard error."""
        done = subprocess.run(
            [sys.executable, "-X", "importtime", "-m", "jaxlogreg", *line.split()],
            cwd=tmp_path,
            env=inherited | {"HOME": str(tmp_path), "XDG_CACHE_HOME": ""} | environment,
            capture_output=True,
            encoding="utf-8",
            check=True,
        )
        lines = done.stderr.splitlines()
        imports = {line.rpartition("|")[2].strip() for line in lines}
        return done.stdout, imports, [line for line in lines if not line.startswith("import time")]

    return run


def test_help_imports_nothing_heavy(run):
    out, imports, _ = run("fit --help")
    assert "Fit a model" in out
    assert not imports & {"jax", "numpy", "pandas", "pyarrow"}


def test_numbers_need_no_pandas_and_fill_the_cache(run, tmp_path):
    out, imports, errors = run("fit data.csv --target y --features a --json")
    assert (json.loads(out)["status"], errors) == ("CONVERGED", [])
    assert not imports & {"pandas.core", "formulaic", "matplotlib"}
    assert any(tmp_path.glob("**/jaxlogreg/compiled/*"))


def test_an_unusable_cache_and_an_ascii_locale(run, tmp_path):
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    blocked = str(tmp_path / "data.csv" / "cache")
    line = "fit data.csv --target y --out out.csv"
    out, _, errors = run(line, JAX_COMPILATION_CACHE_DIR=blocked, **ascii_only)
    assert (r"gr\xf6\xdfe" in out, errors) == (True, [])
    assert "größe[T.é]" in (tmp_path / "out.csv").read_text("utf-8")


def test_a_damaged_entry_of_the_cache_is_replaced(run, tmp_path):
    line = "fit data.csv --target y --features a --json"
    first, _, _ = run(line)
    entries = sorted(tmp_path.glob("**/jaxlogreg/compiled/*"))
    # The same function, compiled for another number of columns.
    healthy = entries[0].with_name(entries[0].name.split("-")[0] + "-other-cache")
    healthy.write_bytes(entries[0].read_bytes())
    for damaged in (b"", b"garbage", healthy.read_bytes()[:500], zlib.compress(b"no program")):
        assert healthy.exists()
        entries[0].write_bytes(damaged)
        out, _, errors = run(line)
        assert (out, errors) == (first, [])
        assert entries[0].read_bytes() != damaged
    saved = [entry.stat().st_mtime_ns for entry in entries]
    assert run(line, JAX_RAISE_PERSISTENT_CACHE_ERRORS="true")[0] == first
    assert [entry.stat().st_mtime_ns for entry in entries] == saved
