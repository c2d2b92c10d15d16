"""The samplers, and what they share: compiled linear algebra and convergence diagnostics."""
