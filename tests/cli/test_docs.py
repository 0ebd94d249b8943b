"""The manual points only at what exists."""

import re

import pytest

from tests.support import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("tests/*/README.md")])


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_to_a_page_and_a_heading(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text())
    assert [link for link in links if not leads_somewhere(page, link)] == []


def test_the_architecture_page_names_only_files_and_types_that_exist():
    text = (ROOT / "docs/architecture.md").read_text()
    folders = (ROOT, ROOT / "gputui", ROOT / "gputui/suggest/spelling")
    paths = re.findall(r"`([\w/]+(?:\.py|/))`", text)
    assert paths and [path for path in paths if not any((folder / path).exists() for folder in folders)] == []
    source = "".join(file.read_text() for file in ROOT.glob("gputui/**/*.py"))
    defined = set(re.findall(r"^(?:class )?(\w+)", source, re.MULTILINE))
    assert set(re.findall(r"`([A-Z][a-z]\w+)`", text)) - defined == set()
