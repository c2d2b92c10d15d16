# python features.py, then learnbounds run
seed: 0
plugins: [experiment.py]

fashion:
  n_samples: [100, 400, 1600]
  labelled: [2, 5, 8]   # of the 10 concepts, drawn at random in each replicate
  replicates: 10
