"""A study with values for its keys: reading them from a config, and calling the study."""
