"""Real clicks on a report, opened as a file in headless Chromium."""

import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML

import learnbounds as lb
from learnbounds.config.model import parse_config
from pages import SCREENS, explorer, opened

pytestmark = pytest.mark.report


@pytest.fixture(params=SCREENS)
def page(browser, run, request):
    with opened(browser, run, request.param) as page:
        yield page


def test_the_first_screen_has_a_figure_and_each_sweeps_answer_and_trust(page):
    lines = page.locator("#overview li")
    for shown in (page.locator("#lead img"), lines.first, lines.last):
        box = shown.bounding_box()
        assert 0 < box["y"] < box["y"] + box["height"] < page.viewport_size["height"]
    assert "4 of 12 cells not converged" in lines.last.inner_text()
    lines.last.click()
    assert abs(page.locator("#sweep-probe").bounding_box()["y"]) < 2
    assert (
        page.locator("#sweep-probe h2").inner_text() == "Errors of <b>my</b> probe, for $5 or $10"
    )


def test_violated_claims_are_in_view_and_the_rest_unfolds(page):
    assert page.get_by_text("Lemma A.13 is violated").is_visible()
    assert page.locator("#sweep-fano math").first.bounding_box()["width"] > 0
    for part in ("claims", "config", "provenance"):
        content = page.locator(f"#{part} > p").first
        assert not content.is_visible()
        page.locator(f"nav a[href='#{part}']").click()
        assert content.is_visible()


def test_pointing_at_a_flagged_cell_gives_its_value_error_and_flag(page, run):
    cube = run.cube("probe")
    kind = cube.kind[0].item()
    panel = explorer(page, "probe", hue="sigma", held_kind=kind, yscale="linear")
    *_, highest, flagged = panel.locator(".scatterlayer .trace").all()
    assert flagged.locator(".point").count() == 2
    highest.locator(".point").first.hover(force=True)
    tip = panel.locator(".hovertext").text_content()
    cell = cube.sel(size=1, sigma=0.5, kind=kind)
    assert f"error = {cell.error.item():.7g}± {cell.error_se.item():.3g}" in tip
    assert "Flagged: not converged" in tip

    panel.locator("select[name=y]").select_option("lambda_max")  # Has no error, so is no estimate.
    panel.locator(".legendtext", has_text="not converged").wait_for(state="detached")


def test_the_saved_csv_has_every_digit_of_the_slice(page, run):
    panel = explorer(page, "probe", hue="kind", held_sigma="0.5")
    cube = run.cube("probe").sel(sigma=0.5).transpose("kind", "size")
    legend = panel.locator(".legendtext").all_text_contents()
    assert legend[:2] == [f"kind = {kind}" for kind in cube.kind.values]
    with page.expect_download() as saved:
        panel.get_by_role("button", name="Save as CSV").click()
    table = pd.read_csv(saved.value.path(), float_precision="round_trip")
    for name in ("error", "error_se"):
        np.testing.assert_array_equal(table[name], cube[name].values.ravel())
    assert set(table.kind) == {cube.kind[0].item(), f"'{cube.kind[1].item()}"}
    assert (table.error_flag == "not converged").tolist() == (table["size"] == 1).tolist()


def test_the_copied_entry_draws_the_same_curves(page, run):
    kind = run.cube("probe").kind[1].item()
    choices = {"compare": "lambda_max", "x": "sigma", "hue": "size", "held_kind": kind}
    panel = explorer(page, "probe", **choices)
    panel.get_by_role("button", name="Copy").click()
    panel.get_by_role("button", name="Copied").wait_for()
    copied = YAML(typ="safe").load(page.evaluate("navigator.clipboard.readText()"))
    config = YAML(typ="safe").load(run.folder / "config.yaml") | copied
    (figure,) = (f for f in parse_config(config, run.folder).figures if f.name == "probe_error")
    options = figure.options.model_dump(include={"x", "y", "hue", "xscale", "yscale"})
    (axes,) = lb.plot(run.cube("probe"), **options, **figure.options.slice).axes
    in_page = panel.locator(".chart").evaluate("chart => chart.data.map(curve => curve.y)")
    drawn = [line.get_ydata().tolist() for line in axes.lines if "size" in line.get_label()]
    assert drawn == in_page[:6]


def test_a_long_axis_is_thinned_and_the_page_says_so(page):
    panel = explorer(page, "fano")
    assert "1,000 of 1,500 values of n_samples" in panel.locator(".thinned").inner_text()
