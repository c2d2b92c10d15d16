rule claims:
    """Check the studies' statements against the cubes."""
    input:
        cubes=product("aggregate"),
    output:
        report(
            directory(PRODUCTS / "claims/{key}"),
            patterns=["{name}.csv"],
            caption="../report/claims.rst",
            category="Claims",
        ),
    log:
        RESULTS / "logs/claims/{key}.log",
    localrule: True
    conda:
        "../../envs/learnbounds.yaml"
    resources:
        **RESOURCES,
    params:
        **PARAMS,
    message:
        "{params.label}"
    script:
        "../scripts/claims.py"
