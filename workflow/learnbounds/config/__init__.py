"""The config file: reading it, and what it may hold.

- `reading` turns a file into plain data, with `plain_yaml` for YAML.
- `model` checks that data and makes a `Config` of it, with `figures` for its `plots:` section.
- `sweep_names` reads an option that names sweeps. `lb.run` uses it without importing the rest.
"""
