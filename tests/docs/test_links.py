"""The documentation's links lead somewhere, and the files that it names exist."""

import re

import pytest

from tests.docs.pages import PAGES, ROOT


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    assert [
        page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_paths_that_it_names_exist(page):
    paths = re.findall(r"[` ]((?:core|app|tests|deploy|scripts)/[\w/.]*)", page.read_text())
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_map_names_every_folder():
    text = (ROOT / "docs/architecture.md").read_text()
    folders = [path.parent for top in ("core", "app") for path in ROOT.glob(f"{top}/*/__init__.py")]
    assert [one for one in folders if f"{one.relative_to(ROOT)}/" not in text] == []
