"""index.html, in a real browser."""

import shutil
import zipfile
from typing import get_args

import numpy as np
import pytest
import soundfile
import yaml

from melmill.audio import File
from melmill.audio.records import Utterance
from melmill.errors import Reason
from melmill.features.types import feature_type
from melmill.report import cases, page
from melmill.report.excerpts import excerpt
from melmill.report.quality.faults import faults
from melmill.report.totals import DURATION_EDGES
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
    tab, events = browser.new_page(offline=True), []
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
    assert tab.locator("#verdict a.warn").count() == tab.locator(".check[open]").count() == 9
    assert tab.locator("#verdict a.note").all_inner_texts() == ["Low sample rate"]
    for check in planted.report["checks"]:
        shown = tab.text_content(f"#check-{check['name']}")
        assert all(check[key] in shown for key in ("threshold", "found", "cure"))
    assert planted.report["time"]["bottleneck"]["what"] in tab.inner_text("#bottleneck")
    drawn = "figures => figures.filter(f => f.querySelector('svg')?.getBBox().height > 20).length"
    assert tab.eval_on_selector_all("figure", drawn) == 9
    fills = tab.eval_on_selector_all("rect", "bars => bars.map(b => getComputedStyle(b).fill)")
    assert "rgb(0, 0, 0)" not in fills


def test_each_finding_shows_the_config_that_acts_on_it(visit, planted):
    tab = visit(planted)
    tab.set_viewport_size({"width": 360, "height": 700})
    for check in planted.report["checks"]:
        if check["status"] == "warn":
            lines = tab.inner_text(f"#check-{check['name']} .remedy pre")
            assert yaml.safe_load(lines) == {
                "subsets": {"train-kept": {"from": "train", "drop": [check["name"]]}},
                "cmvn": {"stats_from": ["train-kept"]},
            }
    assert tab.evaluate("document.documentElement.scrollWidth") == 360
    assert tab.locator("#subsets, #check-checksums .remedy").count() == 0


def test_the_subsets_are_listed(visit, with_subsets):
    tab = visit(with_subsets)
    row = tab.locator("#subsets tr:has(th:text-is('clean'))")
    assert row.locator("small").all_inner_texts()[:2] == ["2 by clipping", "1 by silent"]
    assert "left out of short, clean" in tab.inner_text("#check-clipping .found")
    assert tab.locator("#check-clipping .remedy").count() == 0


def test_the_cpus_backend_has_its_name(visit, planted):
    assert visit(planted).inner_text("dt:text-is('features') + dd") == "numba+torch"


def test_a_corpus_with_speakers_has_their_plots(visit, transcribed):
    tab, top = visit(transcribed), transcribed.report["speakers"]["most"][0]["speaker"]
    assert tab.locator("figure:has-text('Hours by speaker') title").first.text_content() == top
    assert tab.locator("figure:has-text('All speakers') polyline").is_visible()


def test_the_worst_cases_sort(visit, planted):
    tab = visit(planted)
    seconds = sorted(f"{case['seconds']:.2f} s" for case in planted.report["worst_cases"])
    for expected in (seconds, seconds[::-1]):
        tab.click("th button:text('Seconds')")
        assert tab.locator("td[data-number]").all_inner_texts() == expected
    tab.click("th button:text('Utterance')")
    ids = sorted(case["id"] for case in planted.report["worst_cases"])
    assert tab.locator(".id").all_inner_texts() == ids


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
    widths = tab.eval_on_selector_all("img", "pictures => pictures.map(p => p.naturalWidth)")
    assert widths == [280] * len(worst)


def test_hostile_text_stays_text(visit, hostile):
    tab = visit(hostile)
    assert set(HOSTILE_IDS[:4]) <= set(tab.locator(".id").all_text_contents())
    assert set(tab.locator(".text").all_text_contents()) == {HOSTILE_TEXT}
    assert HOSTILE_IDS[0] in tab.locator("svg title").all_text_contents()
    assert (tab.locator("script").count(), tab.locator("[onerror]").count()) == (1, 0)


def test_the_page_fits_a_phone_with_its_reasons_in_view(visit, hostile):
    tab = visit(hostile)
    tab.set_viewport_size({"width": 360, "height": 700})
    assert tab.evaluate("document.documentElement.scrollWidth") == 360
    reason = tab.locator(".reasons div:text('5 rejected: missing')").bounding_box()
    assert reason["x"] + reason["width"] < 360


def test_the_largest_page_is_under_10_mb(planted, tmp_path):
    """Each list and text that can grow with the corpus is made long, and costly to escape."""
    noise = np.random.default_rng(0).uniform(-1, 1, 20 * 16000)
    soundfile.write(tmp_path / "noise.wav", noise, 16000)
    largest = excerpt(Utterance("noise", File(str(tmp_path / "noise.wav"))), 16000)
    facts, count, long = planted.report, cases._SHOWN * len(faults(feature_type())), '"' * 10**6
    names = ["train", "dev", *(f"{n:0100}" for n in range(3000))]
    reasons = dict.fromkeys(get_args(Reason), 10**6)
    rejected = {"rejected": 1, "rejected_by_reason": reasons, "rejected_hours_by_reason": reasons}
    facts["splits"] = dict.fromkeys(names, facts["splits"]["train"] | rejected)
    facts["config"]["corpus"] = {name: {"path": "/" + name} for name in names[:1000]}
    edges = DURATION_EDGES.tolist()
    facts["durations"] = {"edges": edges, "utterances": dict.fromkeys(names, [9] * len(edges[1:]))}
    facts["speakers"] = {
        "count": 5_000_000,
        "most": [{"speaker": long, "hours": 1}] * 12,
        "hours_by_rank": [[50_000 * rank, 1] for rank in range(100)],
    }
    facts["formats"] *= 20_000
    facts["shards"] *= 20_000
    facts["checks"] = [c | {"found": long, "examples": [long] * 20} for c in facts["checks"]]
    facts["worst_cases"] = [facts["worst_cases"][0] | {"id": long, "found": long}] * count
    assert 4e6 < len(page.render(facts, [largest] * count).encode()) < 10e6


def test_snakemake_includes_it_in_its_own_report(demo, tmp_path):
    config = {"output": tmp_path / "out", "corpus": demo / "audio" / "dev"}
    output = mill(**config)
    snakemake(tmp_path, config, "--report", "all.zip")
    with zipfile.ZipFile(tmp_path / "all.zip") as archive:
        [name] = (name for name in archive.namelist() if name.endswith("/index.html"))
        assert archive.read(name) == (output.root / "report" / "index.html").read_bytes()
