"""From a config and a results folder to the jobs that Snakemake runs.

Planning only reads. `agenda` lists what is to do, from the `shard_tasks` and the `product_tasks`,
and `jobs` hands that to the rules. `session` locks the folder and runs the `first_jobs`, whose
outcome changes the plan. `launch` starts Snakemake for `learnbounds run`, and `snakefile` is what
the Snakefile calls, however it was started. `status`, `progress` and `failures` tell the user.
"""
