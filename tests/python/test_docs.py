import re

import pytest

import qplanes as qp
from support import ROOT

PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("format-spec/*.md")]


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        *(
            f"docs/{name}.md"
            for name in ("python", "operations", "large-models", "inference", "quantizer")
        ),
    ],
)
def test_python_examples_run(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    names = {}
    for block in blocks:
        if "import torch" in block:
            pytest.importorskip("torch", reason="`tests/run --torch` adds it")
        exec(block, names)


def test_links_lead_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            if anchor:
                assert f"# {anchor.replace('-', ' ')}\n" in target.read_text().lower()


def test_every_operation_is_in_the_reference():
    reference = (ROOT / "docs/operations.md").read_text()
    headers = "".join(
        (ROOT / f"include/qplanes/{name}.h").read_text() for name in ("compute", "arrange")
    )
    for name in re.findall(r"QP_API qp_status (\w+)", headers):
        assert re.search(rf"`{name}\b", reference), name
    manual = reference + (ROOT / "docs/python.md").read_text()
    for name in set(qp.__all__) - {"File", "Quality"}:
        assert re.search(rf"(`|qp\.){name}\b", manual), name
