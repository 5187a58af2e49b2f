"""The manual stays short, and its links lead somewhere."""

import re
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt

from tests.support.proxy import ROOT

MOST_WORDS_FOR_USERS = 8_000
FRONT_PAGES = [ROOT / name for name in ("README.md", "SECURITY.md", "CHANGELOG.md")]
GUIDE, REFERENCE = sorted(ROOT.glob("docs/guide/*.md")), sorted(ROOT.glob("docs/*.md"))


def blocks(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def anchors(page):
    """The names that GitHub gives to a page's headings."""
    tokens = blocks(page)
    titles = [tokens[index + 1].content for index, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    """The file and the anchor of each relative link and picture."""
    for token in (child for block in blocks(page) for child in block.children or ()):
        address = urlsplit(token.attrGet("href") or token.attrGet("src") or "")
        if not address.scheme and (address.path or address.fragment):
            yield (page.parent / unquote(address.path)).resolve() if address.path else page, address.fragment


def test_the_users_pages_fit_in_an_evening():
    assert GUIDE
    assert sum(len(page.read_text().split()) for page in FRONT_PAGES + GUIDE) < MOST_WORDS_FOR_USERS


def test_every_relative_link_and_anchor_resolves():
    broken = [
        f"{page.relative_to(ROOT)}: {target.name}#{anchor}"
        for page in FRONT_PAGES + GUIDE + REFERENCE
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_every_page_is_in_its_index():
    for index, pages in ((ROOT / "README.md", GUIDE), (ROOT / "docs/README.md", REFERENCE)):
        assert set(pages) - {index} <= {target for target, _ in links(index)}
