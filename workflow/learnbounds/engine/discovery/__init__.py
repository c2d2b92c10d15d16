"""Finds a study by its name: built in, in a plugin file, or in an installed package.

- `built_in` loads the studies of this package.
- `plugins` imports users' studies, and `plugin_source` hashes their code.
- `registry` knows all the studies that a config may name.
"""
