"""The folder that a study's own Python processes get first on their path."""
