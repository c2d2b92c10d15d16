"""Checks the studies' statements against the cubes."""

from job import running_job

with running_job() as job:
    job.follow_reads()

    from learnbounds.report.claims import check_claims
    from learnbounds.store import layout, products
    from learnbounds.store.opening import opened
    from learnbounds.support.wording import spreadsheet_text

    with opened(job.located(job.spec["cubes"])) as cubes, products.building(job.output) as folder:
        claims = check_claims((name, study, cubes[name]) for name, study in job.studies().items())
        claims = claims.map(lambda cell: spreadsheet_text(cell) if isinstance(cell, str) else cell)
        claims.to_csv(folder / layout.CLAIMS, index=False)
