"""Zips the published results."""

from job import running_job

with running_job() as job:
    import sys

    from learnbounds.archive.writing import write_archive

    summary = write_archive(job.results, job.output)
    print(summary)
    print(summary, file=sys.__stderr__)  # For the user to see, and not only for the log.
