rule grid:
    """Write a sweep's resolved axes and settings."""
    output:
        directory(PRODUCTS / "grid/{key}"),
    log:
        RESULTS / "logs/grid/{key}.log",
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
        "../scripts/grid.py"
