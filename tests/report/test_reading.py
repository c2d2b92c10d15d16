"""What a reader sees and does on a report of several sweeps, with a mouse and with a finger."""

import pandas as pd
import pytest

from pages import SCREENS, choose, chosen, explorer, opened
from sweeps import FANO, ForkedSweep

pytestmark = pytest.mark.report

PLUGIN = r'''
import learnbounds as lb

EARLY = lb.Check("n is small", "", lambda cells: cells["n_samples"] < 100, "near_limit")


@lb.study(seconds=0, checks=[EARLY])
def units(rng, *, count: int, noise: float, n_samples: int):
    r"""Errors of $\mathbf{Wx} \in \mathscr{N}$."""
    error = count * noise / n_samples
    return {"error": error * rng.normal(1, 1e-4), "limit": error, "converged": n_samples < 10000}
'''
CONFIG = {
    "plugins": ["own.py"],
    "fano": FANO | {"depth": [1, 2], "n_samples": [10, 100, 1000]},
    "rlct": {"input_dim": 4, "output_dim": 2, "tacit_dim": [1, 2], "concept_dim": [1, 2]}
    | {"true_rank": 1},
    "units": {"count": [0, 2], "noise": [1, 2, 3], "n_samples": [10, 100, 1000, 10000]}
    | {"replicates": 3},
    "plots": {"formats": "png", "dpi": 60, "risk_gap": False, "gain_map": False},
}
FRAMES = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


@pytest.fixture(scope="module")
def several(tmp_path_factory):
    sweep = ForkedSweep(tmp_path_factory.mktemp("reading"))
    (sweep.folder / "own.py").write_text(PLUGIN, encoding="utf-8")
    sweep.run(CONFIG)
    return sweep


@pytest.fixture
def laptop(browser, several):
    with opened(browser, several, "laptop") as page:
        yield page


@pytest.fixture
def phone(browser, several):
    with opened(browser, several, "phone") as page:
        yield page


def curves(panel):
    return panel.locator(".chart").evaluate("chart => chart.data")


def test_each_flag_is_drawn_and_saved_under_its_own_name(laptop):
    panel = explorer(laptop, "units", held_count="2")
    marked = {curve["name"]: set(curve["x"]) for curve in curves(panel)}
    assert (marked["far from the limit"], marked["not converged"]) == ({10}, {10000})
    with laptop.expect_download() as saved:
        panel.get_by_role("button", name="Save as CSV").click()
    table = pd.read_csv(saved.value.path()).dropna()
    assert set(zip(table.n_samples, table.error_flag, strict=True)) == {
        (10, "far from the limit"),
        (10000, "not converged"),
    }


def test_the_explorer_does_not_open_on_a_model_that_is_all_zeros(laptop):
    assert chosen(explorer(laptop, "units"), "held count") == ["2"]


@pytest.mark.parametrize(("y", "compare"), [("error", "limit"), ("limit", "error")])
def test_a_measurement_is_points_on_its_formulas_line(laptop, y, compare):
    panel = explorer(laptop, "units", y=y, compare=compare)
    modes = {curve["name"]: curve["mode"] for curve in curves(panel)}
    assert (modes["error, noise = 1"], modes["limit, noise = 1"]) == ("markers", "lines")


def test_the_axes_come_back_after_a_variable_that_lacks_them(laptop):
    panel = explorer(laptop, "fano", x="n_samples", hue="depth", xscale="linear", yscale="log")
    choose(panel, y="log10_n_minimax")  # Has no n_samples.
    assert chosen(panel, "hue") == ["depth"]
    choose(panel, y="n_excess_risk")  # Has no depth either.
    choose(panel, y="minimax_error")
    assert chosen(panel, "x", "hue", "xscale", "yscale") == ["n_samples", "depth", "linear", "log"]


def test_an_enlarged_figure_never_covers_the_overview(laptop):
    laptop.locator("#sweep-rlct img").first.click()
    link = laptop.locator("#overview a[href='#sweep-rlct']")
    link.hover()
    image = laptop.locator("#lead img")
    assert "concepts" in image.get_attribute("alt")
    box = image.bounding_box()
    assert box["x"] + box["width"] < link.bounding_box()["x"]
    image.click()  # It can be enlarged there too, within its frame.
    link.click(position={"x": 5, "y": 5})
    assert laptop.url.endswith("#sweep-rlct")


def test_the_first_screen_names_both_papers_and_has_a_key(laptop):
    text = laptop.locator("#overview").inner_text()
    assert "Yang and Honorio's lower bound asks" in text
    assert "Hayashi and Sawada's bound" in text
    assert "the paper" not in laptop.locator("main").text_content().lower()
    for level in ("good", "note", "warning", "violated"):
        assert laptop.locator(f"#key .{level}").bounding_box()["y"] < 768


def test_bold_and_script_letters_are_drawn_as_such(laptop):
    assert laptop.locator("#sweep-units h2 math").text_content() == "𝐖𝐱∈𝒩"


def test_a_tap_on_a_chart_gives_a_value_and_a_swipe_scrolls(phone):
    panel = explorer(phone, "fano")
    panel.locator(".chart").evaluate("chart => chart.scrollIntoView({block: 'center'})")
    panel.locator(".point").nth(1).tap(force=True)
    assert "minimax_error = " in panel.locator(".hovertext").text_content()
    box, before = panel.locator(".nsewdrag").bounding_box(), phone.evaluate("scrollY")
    x, y = box["x"] + box["width"] / 2, box["y"] + 20
    finger = phone.context.new_cdp_session(phone)
    for kind, down in [("touchStart", 0), *(("touchMove", 20 * step) for step in range(1, 11))]:
        points = [{"x": x, "y": y + down}]
        finger.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        phone.evaluate(FRAMES)
    finger.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    assert phone.evaluate("scrollY") < before - 100


def test_every_figure_says_that_it_can_be_enlarged(phone):
    figures = phone.locator("figure").all()
    for figure in figures:
        figure.scroll_into_view_if_needed()
        width = figure.locator("img").bounding_box()["width"]
        figure.get_by_role("button", name="Enlarge").tap()
        assert figure.locator("img").bounding_box()["width"] > 1.5 * width
        figure.get_by_role("button", name="Shrink").tap()
        assert figure.locator("img").bounding_box()["width"] == width
    assert len(figures) == 5


@pytest.mark.parametrize("screen", SCREENS)
def test_a_reload_keeps_the_place_and_the_explorers_choices(browser, several, screen):
    with opened(browser, several, screen) as page:
        page.locator("#overview a[href='#sweep-fano']").click()
        panel = explorer(page, "fano", y="fano_error", hue="depth")
        heading = page.locator("#sweep-units h2")
        heading.evaluate("heading => heading.scrollIntoView({block: 'center'})")
        page.evaluate(FRAMES)
        before = heading.bounding_box()["y"]
        for _ in range(2):
            page.reload()
            choose(panel)
            page.evaluate(FRAMES)
            assert heading.bounding_box()["y"] == pytest.approx(before, abs=2)
        assert chosen(panel, "y", "hue") == ["fano_error", "depth"]


def test_going_back_from_a_section_returns_to_the_overview_after_a_reload(laptop):
    laptop.reload()
    laptop.locator("#overview a[href='#sweep-rlct']").click()
    laptop.wait_for_function("() => scrollY > 0")
    laptop.go_back()
    laptop.wait_for_function("() => scrollY == 0")
