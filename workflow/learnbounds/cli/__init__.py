"""The `learnbounds` command. main.py says which module has each subcommand.

A subcommand's docstring and the `help` of its options are its `--help`, which is the reference for
its options. Each subcommand imports the library inside its function, so that `--help` is quick.
"""
