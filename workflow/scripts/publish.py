"""Gives the products their stable names, and clears away the products and logs of earlier runs."""

from job import running_job

with running_job() as job:
    from learnbounds.store import layout
    from learnbounds.store.publishing import Publication, discard

    Publication(job.results, **job.spec).completed().publish(job.run)
    kept = {path.stem for path in (*job.inputs, job.output)}
    for pattern in (layout.product("*", "*"), layout.log("*", "*")):
        for path in layout.hashed(job.results, pattern):
            # A shard that was cut short has the log of the job that it is a checkpoint of.
            if path.stem not in kept and layout.checkpoint_key(path.stem) not in kept:
                discard(path, job.run)
    job.output.touch()
