"""index.html, in a real browser."""

import shutil
import zipfile

import numpy as np
import pytest
import soundfile

from melmill.options import FeatureOptions
from melmill.quality.faults import faults
from melmill.records import Utterance
from melmill.report import cases, page
from melmill.report.excerpts import excerpt
from tests.conftest import missing
from tests.harness import mill, snakemake
from tests.report.corpora import HOSTILE_IDS, HOSTILE_TEXT


@pytest.fixture(scope="module")
def browser():
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        missing("playwright")
    chromium = shutil.which("chromium") or missing("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Opens an output's page, which must not complain or ask for anything while the test lasts."""
    tab, events = browser.new_page(), []
    tab.on("console", lambda message: events.append(message.text))
    tab.on("pageerror", lambda error: events.append(error))
    tab.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))
    tab.on("request", lambda r: r.url.endswith("/index.html") or events.append(r.url[:100]))

    def open_page(output):
        tab.goto((output.root / "report" / "index.html").as_uri())
        return tab

    yield open_page
    tab.close()
    assert events == []


def test_the_page_answers_first_and_draws_its_plots(visit, planted):
    tab = visit(planted)
    assert tab.inner_text("h1").startswith("Yes, but")
    assert tab.locator("#verdict li").count() == tab.locator(".check[open]").count() == 9
    assert planted.report["time"]["bottleneck"]["what"] in tab.inner_text("#bottleneck")
    drawn = "figures => figures.filter(f => f.querySelector('svg')?.getBBox().height > 20).length"
    assert tab.eval_on_selector_all("figure", drawn) == 10


def test_the_worst_cases_sort(visit, planted):
    tab = visit(planted)
    seconds = sorted(f"{case['seconds']:.2f} s" for case in planted.report["worst_cases"])
    for expected in (seconds, seconds[::-1]):
        tab.click("th button:text('Seconds')")
        assert tab.locator("td[data-number]").all_inner_texts() == expected
    tab.click("th button:text('Utterance')")
    assert tab.locator(".id").all_inner_texts() == sorted(
        c["id"] for c in planted.report["worst_cases"]
    )


def test_every_case_can_be_seen_and_heard(visit, planted):
    tab, worst = visit(planted), planted.report["worst_cases"]
    heard = tab.eval_on_selector_all(
        "audio",
        """players => Promise.all(players.map(async player => {
            const bytes = Uint8Array.from(atob(player.src.split(",")[1]), c => c.charCodeAt(0));
            const sound = await new OfflineAudioContext(1, 1, 16000).decodeAudioData(bytes.buffer);
            await player.play().catch(error => { if (error.name != "AbortError") throw error });
            return [sound.duration, sound.getChannelData(0).some(x => x != 0), player.error];
        }))""",
    )
    for case, (seconds, audible, error) in zip(worst, heard, strict=True):
        assert seconds == pytest.approx(min(case["seconds"], 3), abs=0.1)
        assert (audible, error) == (case["id"] != "silent", None)
    assert tab.eval_on_selector_all("img", "all => all.map(i => i.naturalWidth)") == [280] * len(
        worst
    )


def test_hostile_text_stays_text(visit, hostile):
    tab = visit(hostile)
    assert set(HOSTILE_IDS[:4]) <= set(tab.locator(".id").all_text_contents())
    assert set(tab.locator(".text").all_text_contents()) == {HOSTILE_TEXT}
    assert HOSTILE_IDS[0] in tab.locator("svg title").all_text_contents()
    assert (tab.locator("script").count(), tab.locator("[onerror]").count()) == (1, 0)


def test_the_page_fits_a_phone(visit, planted):
    tab = visit(planted)
    tab.set_viewport_size({"width": 360, "height": 700})
    assert tab.evaluate("document.documentElement.scrollWidth") == 360


def test_the_largest_page_is_under_10_mb(planted, tmp_path):
    """Nothing else on the page grows with the corpus."""
    noise = np.random.default_rng(0).uniform(-1, 1, 20 * 16000)
    soundfile.write(tmp_path / "noise.wav", noise, 16000)
    largest = excerpt(Utterance("noise", str(tmp_path / "noise.wav")), 16000)
    facts, count = planted.report, cases._SHOWN * len(faults(FeatureOptions()))
    facts["worst_cases"] = [facts["worst_cases"][0] | {"id": "<" * 100_000}] * count
    facts["shards"] *= 5000
    assert 4e6 < len(page.render(facts, [largest] * count).encode()) < 10e6


def test_snakemake_includes_it_in_its_own_report(demo, tmp_path):
    config = {
        "output": tmp_path / "out",
        "corpus": demo / "audio" / "dev",
        "validation": {"samples": 1},
    }
    output = mill(**config)
    snakemake(tmp_path, config, "--report", "all.zip")
    with zipfile.ZipFile(tmp_path / "all.zip") as archive:
        [name] = (name for name in archive.namelist() if name.endswith("/index.html"))
        assert archive.read(name) == (output.root / "report" / "index.html").read_bytes()
