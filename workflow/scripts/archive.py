"""Zips the published results."""

from job import running_job

with running_job() as job:
    import sys

    from learnbounds.archive.writing import write_archive
    from learnbounds.support.errors import InputError

    terminal = sys.__stderr__  # The user must see these, and all other output goes to the log.
    try:
        summary = write_archive(job.results, job.output)
    except InputError as error:
        print(f"Error: {error}", file=terminal)
        raise
    print(summary)
    print(summary, file=terminal)
