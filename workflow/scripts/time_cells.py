"""Simulates the first rows of a shard, until they show what a row costs."""

from job import running_job

LEAST_ROWS, ENOUGH_SECONDS, MAX_FAILURES = 3, 0.2, 5

with running_job() as job:
    import pickle
    import time
    from contextlib import closing

    from learnbounds.engine.results.columns import SECONDS
    from learnbounds.pipeline.jobs import TIMING_FAILURES
    from learnbounds.store import products
    from learnbounds.store.shard_writer import ShardWriter
    from learnbounds.store.supervisor import Supervisor

    supervisor = Supervisor(job.spec["request"], job.run, job.cell_timeout)
    writer = ShardWriter(job.results / job.spec["shard"], job.spec["header"], supervisor)
    done, start = supervisor.results.done, time.monotonic()
    with closing(writer.simulate(stepwise=True)) as steps:
        for _ in steps:
            seconds = supervisor.results.columns[SECONDS][done].sum() if done.any() else 0
            if (
                len(supervisor.failures) >= MAX_FAILURES
                or (done.sum() >= LEAST_ROWS and seconds > ENOUGH_SECONDS)
                or time.monotonic() - start > job.spec["max_seconds"]
            ):
                break
    with products.building(job.output) as folder:
        (folder / TIMING_FAILURES).write_bytes(pickle.dumps(supervisor.failures))
