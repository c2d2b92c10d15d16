"""Writes the run's HTML page."""

from job import running_job

with running_job() as job:
    job.follow_reads()

    from learnbounds.report.page import Picture, SweepResult, render_page
    from learnbounds.store import layout, products
    from learnbounds.store.opening import opened

    figures = [
        Picture(
            sources,
            files,
            title,
            caption=(job.results / product / products.CAPTION).read_text(encoding="utf-8"),
            png=(job.results / product / layout.plot(name, "png")).read_bytes(),
        )
        for name, title, sources, product, files in job.spec["plots"]
    ]
    paths = job.located(job.spec["cubes"])
    with (
        opened(paths) as cubes,
        opened(job.located(job.spec["selections"])) as selections,
        products.building(job.output) as folder,
    ):
        parts = {}
        checks = (job.results / check / products.WARNINGS for check in job.spec["rechecks"])
        rechecked = [line for path in checks for line in path.read_text("utf-8").splitlines()]
        rechecked += job.spec["warnings"]
        for name, study in job.studies().items():
            warnings = (paths[name].parents[1] / products.WARNINGS).read_text(encoding="utf-8")
            own = [line for line in rechecked if line.startswith(f"{name}: ")]
            parts[name] = SweepResult(study, cubes[name], [*own, *warnings.splitlines()])
        claims = job.results / job.spec["claims"]
        page = render_page(job.spec["config"], parts, selections, claims, figures)
        (folder / layout.REPORT).write_text(page, encoding="utf-8")
