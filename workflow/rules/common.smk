import sys
from pathlib import Path

from snakemake.utils import min_version

min_version("9.27")

# The library beside these rules comes first, so that a clone needs no install.
sys.path.insert(0, str(Path(workflow.current_basedir.get_path_or_uri(secret_free=True)).parent))

from learnbounds.pipeline.snakefile import fresh_file, plan_jobs

JOBS = plan_jobs(workflow)
RESULTS = JOBS.results
PRODUCTS = RESULTS / ".work/products"
RESOURCES = {"mem_mb": JOBS.mem_mb, "runtime": JOBS.runtime, **JOBS.packing.slurm}
PARAMS = {"results": JOBS.folder, "label": JOBS.label}

# Every output is named by a hash of what decides it, the wildcard `key`. So file times say
# nothing, and inputs are marked as ancient.
SHARDS = ancient(JOBS.reads("shards"))


def product(rule_name):
    """Those of a job's inputs that this rule makes."""
    return ancient(JOBS.reads(f".work/products/{rule_name}"))


# For a user's own rules, whether their Snakefile includes this one or uses it as a module.
cube = JOBS.cube
if workflow.modifier.parent_modifier:
    workflow.modifier.parent_modifier.globals.setdefault("cube", cube)
