# How many tacit units do the Tecator spectra need? From the project's root:
#   learnbounds run --config examples/tecator/config.yaml
datasets:
  water:                    # names the result, selection/water.nc, and its plot
    path: tecator.csv       # relative to this file
    inputs: x_*
    outputs: [fat, protein]
    concepts: water
  rank:                     # no concepts: the rank of the map from spectrum to outputs
    path: tecator.csv
    inputs: x_*
    outputs: [fat, protein]
