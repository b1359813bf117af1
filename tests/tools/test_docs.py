"""The manual's relative links resolve, and its index leads to every page."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
MANUAL = sorted((ROOT / "docs").rglob("*.md"))


def prose(page):
    """Returns the page's text without its fenced code blocks."""
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """Returns the anchors that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.+)$", prose(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Yields the target file and the anchor of each relative link or image."""
    for link in re.findall(r"\]\(([^)\s]+)\)", prose(page)):
        if "://" not in link:
            path, _, anchor = link.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", ROOT / "CHANGELOG.md", *MANUAL], ids=lambda page: str(page.relative_to(ROOT))
)
def test_links_and_anchors_resolve(page):
    broken = [
        f"{target}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert not broken


def test_the_index_links_to_every_page():
    index = ROOT / "docs/README.md"
    assert set(MANUAL) - {target for target, _ in links(index)} == {index}


def test_the_architecture_page_lists_every_source_folder():
    rows = re.findall(r"^\| `((?:core|ui)/[^`]+)` \|", (ROOT / "docs/architecture.md").read_text(), flags=re.MULTILINE)
    folders = {source.parent for top in ("core", "ui") for source in (ROOT / top).rglob("*.cpp")}
    assert sorted(rows) == sorted(str(folder.relative_to(ROOT)) for folder in folders)


def test_the_source_paths_that_the_manual_names_exist():
    text = "".join(page.read_text() for page in MANUAL)
    paths = set(re.findall(r"`((?:core|ui|app|tests|tools|packaging|configs)/[\w./*-]+)`", text))
    assert paths
    assert [path for path in sorted(paths) if not any(ROOT.glob(path))] == []
