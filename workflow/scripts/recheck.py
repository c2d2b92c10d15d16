"""Computes a few stored cells again, and refuses or rules out their shards if they differ."""

from job import running_job

with running_job() as job:
    from learnbounds.store import products
    from learnbounds.store.atomic import write_bytes
    from learnbounds.store.decisions import Decisions
    from learnbounds.store.rechecker import Rechecker
    from learnbounds.support.errors import InputError

    is_strict = job.spec["is_strict"]
    decisions = Decisions.of(job.results, job.spec["study"])
    rechecker = Rechecker(job.run, job.cell_timeout)
    results = rechecker.check(job.spec["cells"])
    print(*results, sep="\n")
    differing = (result for result in results if result.difference and not result.is_unrepeatable)
    disagreement = next(differing, None)

    decisions.writes = rechecker.writes
    if disagreement and not is_strict:
        for seal, drift_key in job.spec["at_stake"].items():
            decisions.failed_rechecks[seal] = disagreement.as_failed_recheck(drift_key)
    decisions.save()
    if disagreement and is_strict:
        refusal = disagreement.refusal(job.results)
        write_bytes(job.results / job.spec["rejection"], refusal.encode(errors="replace"))
        raise InputError(refusal)

    warning_by_sweep: dict[str, str] = {}
    for result in results:
        if result.is_unrepeatable and not is_strict:
            warning_by_sweep |= {sweep: result.warning(sweep) for sweep in result.cell.sweeps}
    lines = [*warning_by_sweep.values(), *job.spec["warnings"]]
    for line in lines:
        print(f"Warning: {line}")
    with products.building(job.output) as folder:
        (folder / products.WARNINGS).write_text("\n".join(lines), encoding="utf-8")
