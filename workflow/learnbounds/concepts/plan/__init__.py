"""How many concepts to label, and on how many rows."""
