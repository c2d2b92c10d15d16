# Snakemake loads this profile by itself.

# Outputs are named by hashes of their spec and source, so a touched script changes nothing.
rerun-triggers: mtime
# learnbounds locks the results folder itself, and a killed run needs no unlocking on its machine.
nolock: true
# Every write is atomic and checksummed, so a killed job leaves nothing incomplete.
ignore-incomplete: true
# Shards have about equal cost, so there is nothing for a solver to optimise.
scheduler: greedy
# A cell that raises must not keep the other shards from running.
keep-going: true
show-failed-logs: true
quiet: [reason]
