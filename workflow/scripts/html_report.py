"""Writes the run's HTML page."""

from job import running_job

with running_job() as job:
    job.follow_reads()

    from pathlib import Path

    from learnbounds.report.page import Picture, SweepResult, render_page
    from learnbounds.store import layout, products
    from learnbounds.store.opening import opened

    figures = []
    for plot in job.spec["plots"]:
        product = job.results / plot["product"]
        caption = (product / products.CAPTION).read_text(encoding="utf-8")
        png = (product / layout.plot(plot["name"], "png")).read_bytes()
        figures.append(
            Picture(plot["sources"], plot["files"], plot["title"], caption=caption, png=png)
        )

    def warnings_in(product: Path) -> list[str]:
        return (product / products.WARNINGS).read_text(encoding="utf-8").splitlines()

    # Each of these starts with the name of its sweep.
    about_stored_cells = [
        line for check in job.spec["rechecks"] for line in warnings_in(job.results / check)
    ]
    about_stored_cells += job.spec["warnings"]
    paths = job.located(job.spec["cubes"])
    with (
        opened(paths) as cubes,
        opened(job.located(job.spec["selections"])) as selections,
        products.building(job.output) as folder,
    ):
        parts = {}
        for name, study in job.studies().items():
            warnings = [line for line in about_stored_cells if line.startswith(f"{name}: ")]
            warnings += warnings_in(paths[name].parent.parent)  # The product that holds the cube.
            parts[name] = SweepResult(study, cubes[name], warnings)
        claims = job.results / job.spec["claims"]
        page = render_page(job.spec["config"], parts, selections, claims, figures)
        (folder / layout.REPORT).write_text(page, encoding="utf-8")
