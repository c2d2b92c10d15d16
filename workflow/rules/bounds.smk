# A rule for each closed form that a study declares: fano_bounds, distance_fano_bounds, rlct_bounds, …
for form in JOBS.closed_forms:

    rule:
        """Closed forms, for one block of the grid."""
        name:
            form
        output:
            RESULTS / "shards" / form / "{key}.npz",
        log:
            RESULTS / "logs" / form / "{key}.log",
        wildcard_constraints:
            key=JOBS.pending(form),
        conda:
            "../../envs/learnbounds.yaml"
        resources:
            **RESOURCES,
        params:
            **PARAMS,
        message:
            "{params.label}"
        script:
            "../scripts/closed_form.py"
