"""Opens a run's report in a browser, and works its explorer."""

from contextlib import contextmanager

SCREENS = {
    "laptop": {"viewport": {"width": 1366, "height": 768}},
    "phone": {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True},
}


@contextmanager
def opened(browser, run, screen):
    """Fails its test on a script's error, a dialog, or a request for any other file."""
    address, faults = (run.results / "report.html").as_uri(), []
    with browser.new_context(**SCREENS[screen], offline=True) as context:
        context.grant_permissions(["clipboard-read", "clipboard-write"])
        context.set_default_timeout(20_000)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda line: line.type == "error" and faults.append(line.text))
        page.on("request", lambda asked: asked.url.startswith(address) or faults.append(asked.url))
        page.goto(address)
        yield page
        width = SCREENS[screen]["viewport"]["width"]
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert [fault for fault in faults if not str(fault).startswith("blob:")] == []


def explorer(page, sweep, **choices):
    panel = page.locator(f"#sweep-{sweep} .explorer")
    panel.locator("summary").click()
    choose(panel, **choices)
    return panel


def choose(panel, **choices):
    drawn = panel.and_(panel.page.locator("[aria-busy=false]"))
    drawn.wait_for()
    for menu, text in choices.items():
        panel.locator(f"select[name='{menu.replace('_', ' ', 1)}']").select_option(label=text)
        drawn.wait_for()


def chosen(panel, *menus):
    """The text that each menu shows."""
    return [panel.locator(f"select[name='{m}'] option:checked").text_content() for m in menus]
