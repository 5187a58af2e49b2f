import json

import pytest

from bench.ab.run import run_plan
from tests.support.ab import plan_of
from tests.support.browser import find_chromium
from tests.support.commands import limpet

MATRIX = ("--workload", "near-identical", "--arm", "baseline,dedupe,head-tail", "--provider", "anthropic")


def test_one_command_gives_a_run_that_resumes_reports_and_passes_the_audit(tmp_path):
    out, readme = tmp_path / "run", tmp_path / "README.md"

    def interrupt(trial, result):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_plan(plan_of("near-identical", "baseline", "dedupe", "head-tail"), out, on_trial=interrupt)
    (first,) = out.glob("trials/*/result.json")
    before = first.read_bytes()
    readme.write_text(empty := "<!-- bench:ab -->\n<!-- /bench:ab -->\n")
    assert limpet("bench", "report", out, "--update", readme).status == limpet("bench", "audit", out).status == 1
    assert readme.read_text() == empty

    ran = limpet("bench", "ab", "--out", out, *MATRIX)
    assert (ran.status, first.read_bytes()) == (0, before) and "Simulated" in ran.out
    report = json.loads((out / "report.json").read_text())
    assert [trial["status"] for trial in report["trials"]] == ["passed", "passed", "failed"]
    assert report["comparisons"][0]["against_baseline"]["dedupe"]["cost_per_success"]["value"] < -0.5
    assert len(list(out.glob("trials/*/state/decisions.sqlite3"))) == 3
    assert limpet("bench", "audit", out).status == limpet("bench", "report", out, "--update", readme).status == 0
    assert "| head-tail | 0/1 | no success |" in readme.read_text()
    assert limpet("bench", "gate", out).status == 1

    again = limpet("bench", "ab", "--out", out, *MATRIX)
    assert again.status == 2 and "Nothing is overwritten" in again.err


@pytest.mark.browser
def test_the_page_stands_alone_and_fits_a_phone(tmp_path):
    chromium = find_chromium()
    from playwright.sync_api import sync_playwright

    assert limpet("bench", "ab", "--out", tmp_path, *MATRIX).status == 0
    address, asked, errors = (tmp_path / "report.html").as_uri(), [], []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(viewport={"width": 390, "height": 800})
        page.on("request", lambda request: asked.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.goto(address)
        for title in ("Context by request", "What a trial's cost paid for", "Cost per success, with 95% intervals"):
            assert page.get_by_role("img", name=title).is_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert (asked, errors) == ([address], [])
