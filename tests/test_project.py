"""The docs' examples run, and imports point down the layers."""

import ast
import re
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
LAYERS = [
    {"hints", "status", "output"},
    {"guards"},
    {"objective", "analytic", "runtime"},
    {"designs"},
    {"model"},
    {"core"},
    {"kernels"},
    {"sources"},
    {"solver"},
    {"inputs"},
    {"results"},
    {"fitting"},
    {"checks", "inference", "plots", "tables", "datasets", "sklearn"},
    {"cli", "__main__"},
    {"__init__"},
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


def test_the_architecture_page_names_real_files():
    named = re.findall(r"`([\w/]+\.py)`", (ROOT / "docs/architecture.md").read_text("utf-8"))
    assert len(named) > 20
    assert [
        n for n in named if not (ROOT / "jaxlogreg" / n).exists() and not (ROOT / n).exists()
    ] == []


def test_the_simulated_students_follow_their_recipe():
    from jaxlogreg import datasets

    made = {}
    exec(examples(ROOT / "data/README.md")[0], made)
    X, y = datasets.admissions()
    assert (X.tolist(), y.tolist()) == (made["scores"].tolist(), made["admitted"].tolist())


def imports():
    """Each module, and the package's modules that it imports, in functions and for types too."""
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (ROOT / "jaxlogreg").rglob("*.py")
    }
    graph = {name: set() for name in paths}
    for name, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                graph[name] |= {alias.name for alias in node.names} & paths.keys()
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{name} has a relative import"
                named = (f"{node.module}.{alias.name}" for alias in node.names)
                graph[name] |= {n if n in paths else node.module for n in named} & paths.keys()
    # The package itself loads its public names lazily, so importing it imports none of them.
    return {name: others - {"jaxlogreg"} for name, others in graph.items() if name != "jaxlogreg"}


def test_imports_point_down():
    rank = {folder: place for place, folders in enumerate(LAYERS) for folder in folders}
    pairs = [(name, other) for name, others in imports().items() for other in others]
    assert len(pairs) > 100
    assert [(a, b) for a, b in pairs if rank[b.split(".")[1]] > rank[a.split(".")[1]]] == []


def test_no_folder_has_more_than_a_dozen_modules():
    folders = Counter(path.parent.name for path in (ROOT / "jaxlogreg").rglob("[!_]*.py"))
    assert max(folders.values()) <= 12, folders


def test_few_parameters_are_a_bare_any():
    trees = (ast.parse(path.read_text("utf-8")) for path in (ROOT / "jaxlogreg").rglob("*.py"))
    hints = [
        getattr(node, "annotation", None)
        for tree in trees
        for node in ast.walk(tree)
        if isinstance(node, ast.arg)
    ]
    hints = [ast.unparse(hint) for hint in hints if hint]
    assert hints.count("Any") < 0.05 * len(hints)


def test_there_are_no_import_circles():
    graph = imports()
    assert sorted(TopologicalSorter(graph).static_order()) == sorted(graph)
