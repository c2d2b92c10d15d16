# The Snakefile of a run's first jobs, whose outcome decides what the main Snakefile has to do.


include: "common.smk"


rule all:
    input:
        [RESULTS / task.output for task in JOBS.tasks.values()],


# A rule for each study, which has that study's resources: recheck_probe, time_probe, …
for rule_name, tasks in JOBS.first_rules().items():
    script_name = tasks[0].code.script

    rule:
        """Compute a few stored cells again, or time a few new ones."""
        name:
            rule_name
        output:
            directory(RESULTS / Path(tasks[0].output).parent / "{key}"),
        log:
            RESULTS / "logs" / tasks[0].stage / "{key}.log",
        wildcard_constraints:
            key="|".join(task.key for task in tasks),
        conda:
            "../../envs/learnbounds.yaml"
        threads: JOBS.threads
        resources:
            **RESOURCES,
            **JOBS.gpu_resource(tasks),
        params:
            **PARAMS,
            script=script_name,
        message:
            "{params.label}"
        script:
            "../scripts/{params.script}"
