rule html_report:
    """Write the run's self-contained HTML page."""
    input:
        cubes=product("aggregate"),
        selections=product("select"),
        plots=product("plot"),
        claims=product("claims"),
        rechecks=product("recheck"),
    output:
        report(
            directory(PRODUCTS / "html_report/{key}"),
            patterns=["{name}.html"],
            caption="../report/page.rst",
            category="Findings",
        ),
    log:
        RESULTS / "logs/html_report/{key}.log",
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
        "../scripts/html_report.py"


rule provenance:
    """Save the resolved config, the source, the inputs' digests and the installed versions."""
    input:
        shards=SHARDS,
    output:
        directory(PRODUCTS / "provenance/{key}"),
    log:
        RESULTS / "logs/provenance/{key}.log",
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
        "../scripts/provenance.py"
