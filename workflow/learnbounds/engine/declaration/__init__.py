"""What a study declares: its variables, checks, costs, formulas and figures."""
