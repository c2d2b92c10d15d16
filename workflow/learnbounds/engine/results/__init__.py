"""What one call of a study returns, and how the results of several calls are matched."""
