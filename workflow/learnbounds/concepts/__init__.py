"""Concept bottleneck models of users' own tables."""
