"""Computes a few stored cells again, and refuses or warns if they differ."""

from job import running_job

with running_job() as job:
    from learnbounds.store import products
    from learnbounds.store.atomic import write_bytes
    from learnbounds.store.rechecking import verdicts
    from learnbounds.support.errors import InputError

    warnings: dict[str, str] = {}
    for verdict in verdicts(job.spec["samples"], job.run, job.cell_timeout):
        print(verdict.line)
        if verdict.difference and not job.spec["is_strict"]:
            warnings |= {sweep: verdict.warning(sweep) for sweep in verdict.sample.sweeps}
        elif verdict.difference and not verdict.is_unsteady:
            refusal = verdict.refusal(job.results)
            write_bytes(job.results / job.spec["rejection"], refusal.encode(errors="replace"))
            raise InputError(refusal)
    lines = [*warnings.values(), *job.spec["warnings"]]
    for line in lines:
        print(f"Warning: {line}")
    with products.building(job.output) as folder:
        (folder / products.WARNINGS).write_text("\n".join(lines), encoding="utf-8")
