"""The manual agrees with the code."""

import re

import pytest

from docs.generate import generate
from tests.commands import ROOT
from vocabx.config.settings import KEYS, SECTIONS

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
DOTTED_KEY = re.compile(rf"(?<![\w/.-])(?:{'|'.join(SECTIONS)})\.(?!md|json|svg|gguf|safetensors|py\b)[a-z_]+")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.slow
def test_the_generated_files_are_up_to_date(tmp_path):
    for file in generate(tmp_path):
        assert file.read_text() == (ROOT / file.relative_to(tmp_path)).read_text(), "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere_and_params_exist(page):
    text = page.read_text()
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
    assert set(DOTTED_KEY.findall(text)) <= set(KEYS)
