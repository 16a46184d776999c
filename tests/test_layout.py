import re
from pathlib import Path

import streameval

LAYERS = [
    *["cli", "batch", "report", "protocols", "pictures", "inputs", "datasets"],
    *["engine", "formats", "geometry", "compiled"],
]
PACKAGE = Path(streameval.__file__).parent


def test_imports_point_down():
    for path in PACKAGE.rglob("*.py"):
        layer = path.relative_to(PACKAGE).parts[0]
        above = LAYERS[: LAYERS.index(layer)] if layer in LAYERS else LAYERS
        imported = set(re.findall(r"(?:from|import) streameval\.(\w+)", path.read_text()))
        assert path.stem in ("__init__", "__main__") or not imported & set(above), path


def test_links_in_the_docs_lead_somewhere():
    root = Path(__file__).parents[1]
    for page in [root / "README.md", *root.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page, target)
