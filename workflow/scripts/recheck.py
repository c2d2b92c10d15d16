"""Computes a few stored cells again, and refuses or rules out their shards if they differ."""

from job import running_job

with running_job() as job:
    from learnbounds.store import products
    from learnbounds.store.atomic import write_bytes
    from learnbounds.store.decisions import Decisions
    from learnbounds.store.rechecking import Rechecker
    from learnbounds.support.errors import InputError

    decisions, warnings = Decisions.of(job.results, job.spec["study"]), dict[str, str]()
    rechecker = Rechecker(job.run, job.cell_timeout)
    verdicts = rechecker.verdicts(job.spec["samples"])
    print(*(verdict.line for verdict in verdicts), sep="\n")
    differing = [v for v in verdicts if v.difference and not v.is_unsteady]
    decisions.left = rechecker.left
    if differing and not job.spec["is_strict"]:
        for seal, circumstances in job.spec["at_stake"].items():
            decisions.disagreements[seal] = differing[0].disagreement(circumstances)
    decisions.save()
    if differing and job.spec["is_strict"]:
        refusal = differing[0].refusal(job.results)
        write_bytes(job.results / job.spec["rejection"], refusal.encode(errors="replace"))
        raise InputError(refusal)
    for verdict in verdicts:
        if verdict.is_unsteady and not job.spec["is_strict"]:
            warnings |= {sweep: verdict.warning(sweep) for sweep in verdict.sample.sweeps}
    lines = [*warnings.values(), *job.spec["warnings"]]
    for line in lines:
        print(f"Warning: {line}")
    with products.building(job.output) as folder:
        (folder / products.WARNINGS).write_text("\n".join(lines), encoding="utf-8")
