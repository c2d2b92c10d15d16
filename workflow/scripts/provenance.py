"""Saves the resolved config, the workflow's source and the installed versions."""

from job import running_job

with running_job() as job:
    from learnbounds.store import products
    from learnbounds.store.provenance import write_inputs, write_provenance

    with products.building(job.output) as folder:
        write_inputs(
            folder, job.results, job.spec["sweeps"], job.spec["project"], job.spec["outside"]
        )
        write_provenance(folder, job.spec["config"], job.spec["plugins"])
