# The jobs' environment under `--sdm conda`. A test keeps it in step with pyproject.toml.
# Snakemake and the command line run outside it. These are lower bounds, and uv.lock has the pins.
channels:
  # No `nodefaults`: conda 26.7 takes it for a channel and fails.
  - conda-forge
dependencies:
  - python>=3.11,<3.14
  - arviz-stats>=0.7
  - bagit>=1.9
  - bc-detect-secrets>=1.5.45
  - beautifulsoup4>=4.13
  - filelock>=4.2
  - jinja2>=3.1
  - latex2mathml>=3.77
  - lazy-loader>=0.4
  - matplotlib-base>=3.10
  - narwhals>=2
  - netcdf4>=1.7
  - numba>=0.62
  - numpy>=2.2
  - pandas>=2.3
  - platformdirs>=4
  - plotly>=6
  - psutil>=6
  - pyarrow>=18
  - pydantic>=2.11
  - pylatexenc>=2.10
  - python-calamine>=0.4
  - rocrate>=0.14
  - ruamel.yaml>=0.18
  - scikit-learn>=1.7
  - scipy>=1.16
  - threadpoolctl>=3.5
  - tqdm>=4.66
  - xarray>=2025.6
