rule select:
    """Choose the number of tacit units for one data set."""
    output:
        directory(PRODUCTS / "select/{key}"),
    log:
        RESULTS / "logs/select/{key}.log",
    conda:
        "../../envs/learnbounds.yaml"
    resources:
        **RESOURCES,
    params:
        **PARAMS,
    message:
        "{params.label}"
    script:
        "../scripts/select_model.py"
