import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", *(f"docs/{page.name}" for page in sorted(ROOT.glob("docs/*.md")))]


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_example_runs(page):
    (example,) = re.findall(r"```python\n(.*?)```", text_of(page), re.DOTALL)
    exec(example, {})


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for name, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!http)([^) ]+)\)", text_of(page))):
        linked = (ROOT / page).parent / name if name else ROOT / page
        assert linked.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(linked), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    assert [page for page in PAGES[1:] if f"({page})" not in text_of("README.md")] == []
