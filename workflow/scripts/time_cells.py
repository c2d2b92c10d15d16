"""Simulates the first rows of a shard, until they show what a row costs."""

from job import running_job

# The first row also pays for imports and compilation, so it takes a few to show the cost,
LEAST_ROWS = 3
# and quick rows are timed until they have taken this long together.
ENOUGH_SECONDS = 0.2
# As many failures as can stop a sweep early.
MAX_FAILURES = 5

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
    done = supervisor.results.done
    start = time.monotonic()

    def shows_cost() -> bool:
        if done.sum() < LEAST_ROWS:
            return False
        return bool(supervisor.results.columns[SECONDS][done].sum() > ENOUGH_SECONDS)

    with closing(writer.simulate(stepwise=True)) as steps:
        for _ in steps:
            is_out_of_time = time.monotonic() - start > job.spec["max_seconds"]
            if shows_cost() or is_out_of_time or len(supervisor.failures) >= MAX_FAILURES:
                break
    with products.building(job.output) as folder:
        (folder / TIMING_FAILURES).write_bytes(pickle.dumps(supervisor.failures))
