"""Archives: one zip that holds a results folder, and the ways to verify and restore it.

The zip unpacks into one folder of its own name, which is a BagIt bag with SHA-256 manifests. The
bag's `data/` folder is an RO-Crate. It holds what the last finished run published: cubes,
selections, plots, claims and the report, the shards behind them, the resolved config, the source of
the workflow and of the project's studies, and the pinned versions. `bagit.Bag("sweep")` and
`rocrate.rocrate.ROCrate("sweep/data")` read it. Logs and unneeded shards are left out, and so are
the tables under `datasets:`, which may be private.

`format_version` stands in `bag-info.txt`, in `provenance/manifest.json`, and in every cube and
shard. A newer version is refused with a request to upgrade. In version 1 the bag is at the top of
the zip, and every release opens that too.

`writing.py` makes an archive from the files that `contents.py` chooses. `reading.py` opens and
checks one, for `restoring.py` and `recomputing.py`. None of them runs code from an archive.
"""
