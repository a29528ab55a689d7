import json
import sys

import jax

from benchmarks.__main__ import main


def test_a_run_writes_results_and_reports_a_missing_peer(tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "glum", None)
    monkeypatch.setattr(jax, "clear_caches", lambda: None)  # spare the other tests
    main(["--shapes", "90x2", "20x60x3", "--seconds", "0", "--out", str(tmp_path)])
    assert "glum is not installed" in capsys.readouterr().out
    written = json.loads((tmp_path / "shapes.json").read_text("utf-8"))
    assert written["versions"]["jax"] == jax.__version__
    assert [record["entrants"]["jaxlogreg"]["error"] < 1e-8 for record in written["results"]] == [
        True
    ] * 2
    assert (tmp_path / "shapes.png").stat().st_size > 0
