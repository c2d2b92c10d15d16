"""Gathers a sweep's shards into its cube."""

from job import running_job

with running_job() as job:
    import json
    from dataclasses import replace

    from learnbounds.engine.cubes.assembly import Arrays, cube_arrays, finished_cells, warning_lines
    from learnbounds.engine.discovery.registry import load_sweep
    from learnbounds.store import layout, products
    from learnbounds.store.coverage import read_simulated
    from learnbounds.store.cubes import from_blocks, write_cube
    from learnbounds.store.reads.late_changes import changed_input
    from learnbounds.support.errors import InputError

    grid_product, *_ = job.inputs
    grid = json.loads((grid_product / products.GRID).read_bytes())
    shards = job.spec["shards"]
    if changed := changed_input(job.spec["folders"], job.spec["folder"], shards):
        raise InputError(
            f"{grid['name']}: {changed} changed during the run; run it again. If the study itself "
            "changes it, let it write to a file that it does not read"
        )
    job.follow_reads()
    grid["study"] = job.spec["study"]  # The grid has only the study's name, and not its file.
    sweep = replace(load_sweep(**grid), folder=job.spec["folder"])
    arrays: Arrays = from_blocks(sweep, [job.results / name for name in shards])
    variables = {}
    if sweep.study.simulation:
        tables = read_simulated(sweep, job.results, shards)
        missing = sweep.possible(sweep.simulated) & ~finished_cells(sweep, tables)
        if missing.any():
            raise RuntimeError(f"{missing.sum()} cells of {sweep.name} are in no shard")
        variables = cube_arrays(sweep, tables)
        arrays = variables.values()
    with products.building(job.output) as folder:
        write_cube(products.new_file(folder, layout.cube(sweep.name)), sweep, arrays)
        warnings = "\n".join(warning_lines(sweep, variables))
        (folder / products.WARNINGS).write_text(warnings, encoding="utf-8")
    for line in warning_lines(sweep, variables, each=True):
        print(f"Warning: {line}")
