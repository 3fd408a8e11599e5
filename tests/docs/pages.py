"""The pages of the manual, and the examples in their text."""

import re
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
README = ROOT / "README.md"
PAGES = sorted((ROOT / "docs").glob("*.md"))
# Pages that need not open with a purpose and an example.
FREE_FORM = {"architecture.md"}
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


@dataclass
class Example:
    language: str
    code: str
    shown: str  # what the page says that it prints, in a block of `text` right after it
    page: str


def opening_example(text):
    """Fails unless a title, a paragraph of purpose and an example come before the first section."""
    opening = re.split(r"^## ", text, maxsplit=1, flags=re.MULTILINE)[0]
    title, purpose, *_ = [*opening.split("\n\n"), ""]
    assert re.fullmatch(r"# .+", title), "the page has no title"
    assert re.match(r"[\w`]", purpose) and not purpose.startswith("```"), "no paragraph of purpose follows the title"
    assert len(purpose.split()) >= 15, "the paragraph of purpose is too short to give one"
    (language, code), (next_language, shown), *_ = [*FENCED.findall(opening), ("", ""), ("", "")]
    assert language in {"sh", "python", "cpp"}, "no example comes before the first section"
    return Example(language, code, shown if next_language == "text" else "", text)


def blocks_of(text, language):
    return [code for own, code in FENCED.findall(text) if own == language]


def each_of(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)
