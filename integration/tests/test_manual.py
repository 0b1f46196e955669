"""The manual's links lead somewhere, and the README leads to every page."""

import re

from harness.places import ROOT

MANUAL = sorted(ROOT.glob("docs/*.md"))
PAGES = [*MANUAL, *ROOT.glob("*.md"), *ROOT.glob("integration/**/README.md")]


def prose(page):
    return re.sub(r"(?ms)^```.*?^```$", "", page.read_text())


def links(page):
    """Each link within the project, as a file and an anchor."""
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """As GitHub makes them of headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_has_its_file_and_heading():
    broken = [
        f"{page.name}: {file.name}#{anchor}"
        for page in PAGES
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    assert MANUAL
    assert set(MANUAL) - {file for file, _ in links(ROOT / "README.md")} == set()


def test_every_picture_is_shown():
    linked = {file for page in PAGES for file, _ in links(page)}
    assert set(ROOT.glob("docs/images/*")) - linked == set()
