"""Follows what a user's code reads, so that its results are computed again when that changes.

The code runs in a forked process whose file calls Linux reports, with those of every program that
it starts. So a file counts whichever library or program opens it.

While a job runs:

- `file_calls` has the kernel report each file call, and `watching` forks the process and answers;
- `input_paths` says which paths can be inputs, and names them so that a project can move;
- `file_uses` tells the files that a study reads from those that it writes, and has the exact rules;
- `environment` and `libraries` record the variables and the libraries that it used.

When a run is planned or aggregated:

- `inputs` compares the recorded files with today's;
- `late_changes` finds a file that has changed during the run;
- `derived` keeps and checks the same record for formulas, summaries, claims and figures.

What a server or another machine reads for a cell is never seen. Shards of earlier releases are
reused, and follow only the files that they recorded.

Where the system refuses to report, as macOS and some containers do, only the files that Python
itself opens are seen. The record is then marked as incomplete. Every run takes such cells to be
possibly stale, and makes the user's cubes, claims and figures again. Files that a study declares in
`inputs=` are followed even then.
"""
