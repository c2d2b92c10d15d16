"""Says whether a fitted model and its concepts can be trusted.

`assess` makes a `ConceptReport`, by putting the questions of `held_out` to a regression's or a
classifier's cross-validation. `panels` draws a report. `wording` and `figure` present a whole
selection, with its report.
"""
