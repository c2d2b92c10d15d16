# A rule for each simulated study, built in or a user's: simulate_risk, estimate_rlct, …
for study_name, rule_name in JOBS.simulations.items():

    rule:
        """Simulate one shard's cells."""
        name:
            rule_name
        input:
            recheck=product("recheck"),
        output:
            RESULTS / "shards" / study_name / "{key}.npz",
        log:
            RESULTS / "logs" / study_name / "{key}.log",
        wildcard_constraints:
            key=JOBS.pending(study_name),
        conda:
            "../../envs/learnbounds.yaml"
        threads: JOBS.threads
        resources:
            **RESOURCES,
            **JOBS.gpu_resource(JOBS.of_stage(study_name)),
        params:
            **PARAMS,
        message:
            "{params.label}"
        script:
            "../scripts/simulate.py"


rule recheck:
    """Recompute a few stored cells, and stop or warn if they differ."""
    output:
        directory(PRODUCTS / "recheck/{key}"),
    log:
        RESULTS / "logs/recheck/{key}.log",
    conda:
        "../../envs/learnbounds.yaml"
    threads: JOBS.threads
    resources:
        **RESOURCES,
        **JOBS.gpu_resource(JOBS.of_stage("recheck")),
    params:
        **PARAMS,
    message:
        "{params.label}"
    script:
        "../scripts/recheck.py"
