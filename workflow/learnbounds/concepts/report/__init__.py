"""Says whether a fitted model and its concepts can be trusted."""
