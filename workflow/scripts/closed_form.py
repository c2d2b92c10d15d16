"""Computes one stage of closed forms over one block of the grid."""

from job import running_job

with running_job() as job:
    job.follow_reads()

    from learnbounds.engine.cubes.metadata import package_versions
    from learnbounds.engine.discovery.registry import load_sweep
    from learnbounds.store.shards import write_shard

    sweep = load_sweep(**job.spec["sweep"])
    block = sweep.grid.part(job.spec["slices"])
    header = {"study": sweep.study.name, "versions": package_versions()}
    axes = {dim: block.values[dim].ravel() for dim in block.dims}
    write_shard(job.output, header, axes, sweep.closed_form(job.spec["form"], block))
