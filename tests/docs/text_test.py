"""Each page opens with its purpose and an example, its links lead somewhere, and what it quotes of the code is current.

MANYFIT_RENEW_DOCS=1 rewrites the lists of operations from the importers' tables.
"""

import os
import re
import textwrap
from importlib import import_module

import pytest
from pages import FENCED, FREE_FORM, PAGES, README, ROOT, blocks_of, each_of, opening_example


@each_of([page for page in PAGES if page.name not in FREE_FORM])
def test_a_page_opens_with_its_purpose_and_an_example(page):
    opening_example(page.read_text(encoding="utf-8"))


def test_the_architectures_rule_is_the_importers():
    (excerpt,) = blocks_of((ROOT / "docs/architecture.md").read_text(encoding="utf-8"), "python")
    assert excerpt in (ROOT / "python/manyfit/_torch/rules/activations.py").read_text(encoding="utf-8")


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_the_listed_operations_are_the_importers(framework):
    pytest.importorskip(framework)
    names = ", ".join(f"`{name}`" for name in import_module(f"manyfit._{framework}").operations())
    listed = textwrap.fill(names, 124, break_on_hyphens=False)
    page, mark = ROOT / "docs/tracing.md", f"<!-- manyfit._{framework}.operations() -->"
    before, rest = page.read_text(encoding="utf-8").split(mark)
    renewed = f"{before}{mark}\n\n{listed}\n\n{rest[rest.index('<!-- end -->') :]}"
    if os.environ.get("MANYFIT_RENEW_DOCS") == "1":
        page.write_text(renewed, encoding="utf-8")
    assert page.read_text(encoding="utf-8") == renewed, "MANYFIT_RENEW_DOCS=1 makes this test rewrite the list"


def prose_of(page):
    return FENCED.sub("", page.read_text(encoding="utf-8"))


def anchors_of(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    """Those within the project."""
    links = re.findall(r"\]\(([^)]+)\)", re.sub(r"`[^`]*`", "", prose_of(page)))
    return [link for link in links if not re.match(r"\w+:", link)]


def broken_links(page):
    def resolves(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors_of(target))

    return [link for link in links_of(page) if not resolves(link)]


@each_of([README, *PAGES])
def test_links_and_anchors_resolve(page):
    assert broken_links(page) == []


def test_the_readme_links_to_every_page():
    assert {f"docs/{page.name}" for page in PAGES} <= set(links_of(README))


def test_a_broken_link_is_caught(tmp_path):
    page = tmp_path / "a.md"
    page.write_text("# A site's `own`\n\n[1](#a-sites-own) [2](a.md#comment) [3](b.md)\n\n```sh\n# comment\n```\n")
    assert broken_links(page) == ["a.md#comment", "b.md"]


@pytest.mark.parametrize(
    ("parts", "fault"),
    [
        (["```sh\ntrue\n```"], "no paragraph of purpose"),
        (["| A table |"], "no paragraph of purpose"),
        (["Read on:", "```sh\ntrue\n```"], "too short"),
        (["word " * 20], "no example"),
        (["word " * 20, "## Section", "```sh\ntrue\n```"], "no example"),
    ],
)
def test_a_bad_opening_is_caught(parts, fault):
    with pytest.raises(AssertionError, match=fault):
        opening_example("\n\n".join(["# Title", *parts]))
