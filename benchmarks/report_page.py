"""How long a report takes to open: `python benchmarks/report_page.py [results/report.html]`.

Each time is the CPU of all Chromium's processes, so no number of cores makes a reader wait longer.
The floor is an empty page in a new tab. It needs Chromium and the dependency group `browser`.
"""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import psutil
from playwright.sync_api import Browser, sync_playwright

from timing import print_table

_PAINTED = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


def chromium_seconds() -> float:
    processes = psutil.Process().children(recursive=True)
    return sum(sum(p.cpu_times()[:4]) for p in processes if "chrom" in p.name())


def steps(browser: Browser, file: Path) -> Iterator[float]:
    """The clock before the page, once it is painted, with a chart, and after a change of menu."""
    with browser.new_context(viewport={"width": 1366, "height": 768}, offline=True) as context:
        page = context.new_page()
        page.wait_for_timeout(3000)  # The new tab's own start is not the page's.
        yield chromium_seconds()
        page.goto(file.absolute().as_uri())
        page.evaluate(_PAINTED)
        yield chromium_seconds()
        if (explorer := page.locator(".explorer").first).count():
            explorer.evaluate("explorer => { explorer.open = true; explorer.scrollIntoView() }")
            page.locator("[aria-busy=false]").wait_for()
            yield chromium_seconds()
            explorer.locator("[name=yscale]").select_option("log")
            page.locator("[aria-busy=false]").wait_for()
            yield chromium_seconds()


def least_seconds(browser: Browser, file: Path) -> list[str]:
    clocks = [list(steps(browser, file)) for _ in range(3)]
    return [f"{min(c[i] - c[i - 1] for c in clocks):.2f}" for i in range(1, len(clocks[0]))]


if __name__ == "__main__":
    report = Path(sys.argv[1] if sys.argv[1:] else "results/report.html")
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as scratch:
        program = shutil.which("chromium") or shutil.which("google-chrome")
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])
        empty = Path(scratch) / "empty.html"
        empty.write_text("<p>Empty")
        size = f"{report.stat().st_size / 1e6:.1f}"
        print_table(
            "The report",
            ["MB", "an empty page (s)", "first screen (s)", "first chart (s)", "next chart (s)"],
            [[size, *least_seconds(browser, empty), *least_seconds(browser, report)]],
        )
