rule aggregate:
    """Gather a sweep's shards into a cube."""
    input:
        grid=product("grid"),
        shards=SHARDS,
        recheck=product("recheck"),
    output:
        directory(PRODUCTS / "aggregate/{key}"),
    log:
        RESULTS / "logs/aggregate/{key}.log",
    conda:
        "../../envs/learnbounds.yaml"
    resources:
        **RESOURCES,
    params:
        **PARAMS,
    message:
        "{params.label}"
    script:
        "../scripts/aggregate.py"
