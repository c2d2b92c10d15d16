rule plot:
    """Draw one figure as PNG and PDF."""
    input:
        cubes=product("aggregate"),
        selection=product("select"),
    output:
        report(
            directory(PRODUCTS / "plot/{key}"),
            patterns=["plots/{name}.png"],
            caption="../report/plot.rst",
            category="Plots",
        ),
    log:
        RESULTS / "logs/plot/{key}.log",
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
        "../scripts/plot.py"
