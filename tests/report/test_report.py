"""The HTML report, in Chromium."""

import json
import shutil

import polars as pl
import pytest
from playwright.sync_api import sync_playwright

from tests import samples
from vocabx.config.layout import Layout
from vocabx.config.settings import load_params
from vocabx.report.page import render_page

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
ADDRESS = "qzvex@xylqo.example"


@pytest.fixture(scope="module")
def html(first_run, tmp_path_factory):
    """The project's page, had two answers changed, one in a hostile way, and had a token been hostile."""
    layout, folder = Layout(first_run[0]), tmp_path_factory.mktemp("report")
    rows = list(map(json.loads, layout.answers.read_bytes().splitlines()))
    rows = [row | dict.fromkeys(("adapted", "control"), row["reference"]) for row in rows]
    rows[0] |= {"adapted": "unsure", "confidence": 0.2}
    rows[1] |= {"adapted": f"{samples.HOSTILE} {ADDRESS}", "confidence": 0.9}
    layout.answers = samples.write_log(folder / "answers.jsonl", rows)
    tokens = pl.read_csv(layout.new_tokens)
    layout.new_tokens = folder / "new_tokens.csv"
    pl.concat([tokens, tokens.tail(1).with_columns(text=pl.lit(samples.HOSTILE))]).write_csv(layout.new_tokens)
    (folder / "report.html").write_text(render_page(load_params(layout.params), layout), encoding="utf-8")
    return folder / "report.html"


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


def opened(browser, html, width=1200, **options):
    page, events = browser.new_page(viewport={"width": width, "height": 800}, **options), []
    for kind in ("request", "dialog", "pageerror", "console"):
        page.on(kind, lambda event, kind=kind: events.append(kind))
    page.goto(html.as_uri())
    return page, events


@pytest.mark.parametrize("bypass_csp", [False, True])
def test_log_text_stays_text_and_nothing_is_fetched(browser, html, bypass_csp):
    page, events = opened(browser, html, bypass_csp=bypass_csp)
    assert events == ["request"]
    assert (page.title().startswith("vocabx:"), page.locator("script").count(), page.locator("img").count()) == (
        True,
        1,
        0,
    )
    assert page.text_content("#request").count(samples.HOSTILE) == 2
    assert "<script>" in page.text_content("#token-list")
    assert f"{samples.HOSTILE} {'•' * len(ADDRESS)}" in page.text_content("#changed")


def test_the_verdict_comes_first_and_the_parts_follow(browser, html, first_run):
    page, _ = opened(browser, html)
    cut = json.loads(Layout(first_run[0]).metrics.read_bytes())["cost_cut"]
    assert f"cost cut is {cut:.1f}%" in page.inner_text("body > :first-child")
    sections = [section.get_attribute("id") for section in page.locator("section").all()]
    assert sections == ["saving", "request", "budget", "training", "changed", "tokens"]
    assert page.locator("svg").count() == 3
    assert page.locator("#changed .beside > :first-child dt").all_inner_texts() == [
        "Control, 90% sure",
        "Control, 20% sure",
    ]
    before, after = (figure.locator("span").count() for figure in page.locator("#request figure").all())
    assert after < before - 20  # the answer alone gets shorter


def test_the_tokens_can_be_searched_and_ordered(browser, html):
    page, _ = opened(browser, html)
    page.select_option("#order", "records")
    records = [int(cell) for cell in page.locator("#token-list td:nth-child(3)").all_text_contents()]
    assert records == sorted(records) != records[::-1]
    for wanted, found in (("Document.Title", [samples.HOSTILE]), (".*", [])):
        page.fill("#search", wanted)
        assert page.locator("#token-list tbody tr:visible .text").all_text_contents() == found


@pytest.mark.parametrize("width", [340, 1400])
def test_the_page_fits_the_window(browser, html, width):
    assert opened(browser, html, width)[0].evaluate("document.documentElement.scrollWidth") <= width


@pytest.mark.parametrize("mined", [False, True])
def test_the_parts_of_the_saving_add_up(first_run, built, mined):
    file = (
        built(first_run[0].parent / "tiny", "tickets") / "vocabulary.json" if mined else Layout(first_run[0]).vocabulary
    )
    vocabulary = json.loads(file.read_bytes())
    sums = {kind: sum(points.values()) for kind, points in vocabulary["points"].items()}
    whole = pytest.approx(vocabulary["predicted_cost_cut"], abs=0.05)
    assert (sums["role"], sums["layer"] + sums["pruning"]) == (whole, whole)
    assert sums["miner"] == pytest.approx(vocabulary["points"]["layer"]["macro"] if mined else 0, abs=0.05)
    assert abs(vocabulary["points"]["pruning"]["text split anew"]) < 3
