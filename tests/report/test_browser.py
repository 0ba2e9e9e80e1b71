"""The report and the stock dashboard, as Chromium shows them."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def open_page():
    chromium = shutil.which("chromium")
    if chromium is None:
        pytest.skip("chromium is not on PATH")

    @contextmanager
    def opened(address, allowed):
        """A page that must log no error, open no dialog and ask only for `allowed` addresses."""
        page, faults = browser.new_page(viewport={"width": 1300, "height": 900}), []
        page.set_default_timeout(180_000)
        page.on("console", lambda entry: entry.type == "error" and faults.append(entry.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda r: r.url.startswith(allowed) or faults.append(r.url))
        page.on("response", lambda r: r.status >= 400 and faults.append(r.url))
        page.goto(address)
        yield page
        page.close()
        assert faults == []

    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic"]
        browser = playwright.chromium.launch(executable_path=chromium, args=flags)
        yield opened
        browser.close()


def test_the_report_draws_every_figure_offline_and_shows_names_as_text(
    sample, result, cli, open_page, tmp_path
):
    report = tmp_path / "report.html"
    genes = ",".join(sample.genes)
    cli("report", sample.db, "--out", report, "--counts", sample.counts, "--genes", genes)
    assert report.stat().st_size < 10e6
    with open_page(report.as_uri(), (report.as_uri(), "data:", "blob:")) as page:
        assert f"The winner is {result.winner}" in page.inner_text("h1")
        figures = page.locator(".figure").all()
        assert len(figures) == 10  # methods, tuning, two a search, three breakdowns, markers
        for figure in figures:
            assert figure.locator(".point, .hm image").count() > 0
            assert figure.locator(".xtitle").text_content()
            assert figure.locator(".ytitle").text_content()
        assert figures[0].locator("path.xerror").count() == 2 * len(result.methods)
        ticks = page.locator(".xtick, .ytick").all_text_contents()
        assert {*sample.genes, *sample.batches} <= set(ticks)
        assert f"Run {sample.name}, on {sample.counts.name}" in page.inner_text(".subject")
        assert page.locator("img, b, i, .figure a:not(.modebar-btn)").count() == 0


def test_the_dashboard_shows_figures_and_notes_with_names_as_text(sample, serve, open_page):
    ours = "[id^='user-defined-plot']"
    with (
        serve(sample.db) as address,
        open_page(f"{address}/dashboard/studies/3", (address, "data:", "blob:")) as page,
    ):
        page.locator(f"{ours} .point").first.wait_for(state="attached")
        page.get_by_text("(winner)").wait_for()
        assert page.locator("svg a").count() == 0

        page.click("a[href$='/studies/3/note']")
        note = page.locator(".MuiCardContent-root", has_text="Choosing a method")
        text = note.inner_text().replace("\N{WORD JOINER}", "")
        assert all(name in text for name in (sample.name, sample.counts.name, *sample.batches))
        assert note.locator("a, img, i, mjx-container").count() == 0
        assert note.locator("tbody tr").count() == 4

        page.get_by_title("Return to the top page").click()
        page.click("a[href$='/studies/1']")
        page.get_by_text("pca: loss along n_components").wait_for()
        page.locator(f"{ours} .js-line").first.wait_for(state="attached")
        page.get_by_text("Hyperparameter Importance").nth(1).wait_for()  # the axis of its figure
