"""Chooses the number of tacit units for one of the config's data sets."""

from job import running_job

with running_job() as job:
    from pathlib import Path

    from learnbounds.concepts.options import DatasetSection
    from learnbounds.concepts.stage import write_selection
    from learnbounds.store import layout, products
    from learnbounds.support.errors import InputError

    name = job.spec["name"]
    table = Path(job.spec["path"])
    with products.building(job.output) as folder:
        target = products.new_file(folder, layout.selection(name))
        try:
            write_selection(name, DatasetSection.parse(job.spec["section"]), table, target)
        except InputError as error:
            raise InputError(f"datasets.{name}: {error}") from None
        if not products.has_digest(table, job.spec["digest"]):
            raise InputError(f"{table} changed during the run; run it again")
