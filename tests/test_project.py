"""The docs' examples run, and imports point down the layers."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
LAYERS = [
    {"objective", "analytic", "precision", "status", "text"}
    | {"alignment", "cost_inputs", "forks", "snapshots"},
    {"core"},
    {"engine"},
    None,  # every other module
    {"checks", "comparison", "statistics", "plots"},
    {"cli", "demo", "sklearn", "tables", "__main__"},
]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.filterwarnings("ignore::jaxlogreg.FitWarning")
@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.stem)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(examples(page)), page.name, "exec"), {})


def test_links_lead_somewhere():
    links = [
        (page, link)
        for page in PAGES
        for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    ]
    assert [link for page, link in links if not (page.parent / link).exists()] == []


def test_the_simulated_students_follow_their_recipe():
    from jaxlogreg import datasets

    made = {}
    exec(examples(ROOT / "data/README.md")[0], made)
    X, y = datasets.admissions()
    assert (X.tolist(), y.tolist()) == (made["scores"].tolist(), made["admitted"].tolist())


def layer(module):
    return next(
        (rank for rank, names in enumerate(LAYERS) if names and module in names), LAYERS.index(None)
    )


def test_imports_point_down():
    upward = []
    for path in (ROOT / "jaxlogreg").rglob("*.py"):
        own = layer(path.relative_to(ROOT / "jaxlogreg").parts[0].removesuffix(".py"))
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("jaxlogreg"):
                targets = node.module.split(".")[1:2] or [alias.name for alias in node.names]
                upward += [(path.name, target) for target in targets if layer(target) > own]
    assert upward == []
