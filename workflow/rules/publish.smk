# Snakemake deletes a job's outputs when it starts and when it fails. The stable names must outlive
# both, so they are not outputs: this rule replaces them atomically and leaves a receipt.
rule publish:
    """Give cubes, plots, claims and report their stable names."""
    input:
        shards=JOBS.reads("shards"),
        products=JOBS.reads(".work/products"),
    output:
        PRODUCTS / "publish/{key}",
    log:
        RESULTS / "logs/publish/{key}.log",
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
        "../scripts/publish.py"


rule archive:
    """Zip the published results as a BagIt bag with RO-Crate metadata."""
    input:
        RESULTS / JOBS.receipt.output,
        JOBS.check_archive_is_ours,
    output:
        RESULTS / "archive.zip",
    log:
        RESULTS / "logs/archive.log",
    localrule: True
    conda:
        "../../envs/learnbounds.yaml"
    resources:
        mem_mb=800,
        runtime=60,
    params:
        results=JOBS.folder,
        label="archive",
    script:
        "../scripts/archive.py"


# Asking for results/cubes/fano.nc, as a target or as a rule's input, never accepts a stale file.
for stable_name in JOBS.current:

    rule:
        name:
            str(RESULTS / stable_name)
        input:
            RESULTS / JOBS.receipt.output,


for stable_name in JOBS.stale:

    rule:
        """Wait until the file is published, and fail if the config no longer makes it."""
        name:
            f"refresh {RESULTS / stable_name}"
        input:
            RESULTS / JOBS.receipt.output,
            fresh_file(),
        output:
            update(RESULTS / stable_name),
        log:
            RESULTS / "logs/refresh" / f"{stable_name}.log",
        localrule: True
        conda:
            "../../envs/learnbounds.yaml"
        shell:
            "test -e {output:q} || (echo The config no longer makes {output:q} | tee {log:q}; false)"
