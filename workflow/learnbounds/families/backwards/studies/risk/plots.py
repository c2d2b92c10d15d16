"""The figure that `risk` shares with `fano`."""

from learnbounds.families.backwards.studies.fano.plots import error_curves as error_curves
