# A learnbounds config. Each section sweeps a study and becomes cubes/<name>.nc; leave a section out
# to skip it. You can extend an axis at any time, and only the new cells are simulated.
#
# An axis is one value, a list, a range, or a list with ranges in it:
#   4    [2, 4, 8]    {start: 1, stop: 8, step: 1}    {start: 1, stop: 1e6, num: 13, scale: log}
# A setting, such as `trials`, adds a dimension to the cube only if you give it a list.

seed: 0  # a simulated value depends only on this, its own cell and its study's settings

# Fano bounds, risk gaps and exact minimax errors of deep networks, in closed form.
fano:
  input_dim: [3, 4, 6, 8, 12, 16, 24, 32]    # p, the width of every layer
  depth: {start: 1, stop: 6}                 # d, the number of hidden layers
  rank: [1, 2, 3, 4, 6, 8, 12, 16, 24, 32]   # r, the permuted coordinates; NaN where r > p
  sigma: [0.5, 1, 2]                         # each layer's noise (default 1)
  n_samples: {start: 1, stop: 1e16, num: 129, scale: log}   # n (default 1000)

# The same errors by simulation: draw a network, draw data, decode, score.
risk:
  input_dim: [4, 8, 16]
  depth: [1, 2]
  rank: [4, 8]
  sigma: 2
  n_samples: {start: 1, stop: 1e12, num: 25, scale: log}
  trials: 100000        # for each cell (default 10000)
  sampler: sufficient   # or `layers`, which passes all n samples through the network

# Learners that are trained on those networks' samples, and the sample size that each needs.
learners:
  input_dim: 16
  depth: 2
  rank: 8
  sigma: 1
  n_samples: [30, 100, 250, 600, 1500, 3500, 7000]
  learner: [decoder, sample_mean, lda, logistic, relu, relu_tuned]   # the default
  target_excess: [0.01, 0.03]   # excess risks to reach; changing them retrains nothing
  replicates: 2
  trials: 12            # fits in each replicate (default 20); decoder and sample_mean get 20,000
  max_relu_trials: 3    # fewer fits for the slow ReLU learners, with wider intervals (default: all)
  epochs: 200           # the most passes of relu's SGD, which stops early on held-out samples
  learning_rate: 0.02   # the step size of that SGD

# Learning coefficients of partial concept bottleneck models, in closed form.
rlct:
  input_dim: [2, 5, 10]              # N
  output_dim: [1, 4, 8]              # M, the real outputs
  tacit_dim: {start: 0, stop: 8}     # H1, the unlabelled hidden units
  concept_dim: {start: 0, stop: 8}   # H2, the labelled ones
  true_rank: {start: 0, stop: 3}     # r, the rank of the true tacit part; NaN where impossible
  # concept_rank: [1, 2]             # k, the rank of the true concepts (default min(H2, N)); also
                                     # an axis of rlct_mcmc and posterior
  output_classes: [0, 3]             # classes of a categorical output, 0 for none (default 0)
  n_samples: {start: 100, stop: 1e5, num: 7, scale: log}

# The same coefficients measured by annealed Gibbs sampling, which uses no formula for them.
rlct_mcmc:
  input_dim: [3, 6, 12]
  output_dim: 5
  tacit_dim: {start: 0, stop: 6}     # 0 is the full CBM
  concept_dim: {start: 0, stop: 6}   # 0 is reduced rank regression
  true_rank: [0, 1, 2]
  sweeps: 5000               # Gibbs sweeps kept per chain; raise it if a cell is flagged
  chains: 8                  # chains run eight at a time
  inverse_temperature: 1e8   # t; the bias is about (multiplicity - 1)/log t
  prior_sd: 1                # the standard deviation of the normal prior on every weight

# Generalization error and free energy of the real posterior, on drawn data sets.
posterior:
  input_dim: 5
  output_dim: 4
  tacit_dim: [0, 3]
  concept_dim: [0, 2, 4]
  true_rank: [0, 1]
  n_samples: [10, 30, 100, 300, 1000, 10000, 100000]   # up to 1e12; the cost grows as log n
  datasets: 200   # for each cell
  sweeps: 200     # Gibbs sweeps kept per chain; raise it if a cell is flagged
  chains: 4       # for each data set
  prior_sd: 1

# Point estimates on the same truths as `posterior`, to compare with Bayesian estimation.
estimators:
  input_dim: 5
  output_dim: 4
  tacit_dim: [0, 3]
  concept_dim: [0, 2]
  true_rank: [0, 1]
  estimator: [maximum_likelihood, sequential, sgd]   # sequential fits the concepts first
  n_samples: [30, 100, 1000, 10000, 100000]          # up to 1e12, at the same cost
  datasets: 200         # for each cell; every estimator gets the same ones
  minibatches: 10       # the parts that SGD splits a data set into
  epochs: 200           # SGD's passes over them; raise it if a cell is flagged
  learning_rate: 0.25   # SGD's first step, times the inputs' curvature; it falls linearly to 0
  init_scale: 1e-5      # the standard deviation of SGD's starting weights

# Learning coefficients of deep linear PCBMs, in closed form. Depths 0 and 0 are the paper's model.
deep_rlct:
  input_dim: 16
  output_dim: 16
  tacit_dim: [4, 12]
  concept_dim: [0, 2, 6]               # 0 is a deep linear network
  true_rank: 1
  width: [8, 16]                       # w, the width of every extra hidden layer
  encoder_depth: {start: 0, stop: 8}   # extra layers before the bottleneck (default 0)
  decoder_depth: {start: 0, stop: 8}   # and after it (default 0)

# The same coefficients and their multiplicities, measured by Gibbs sampling one layer at a time.
deep_rlct_mcmc:
  input_dim: 4
  output_dim: 4
  tacit_dim: 3
  concept_dim: [0, 1]
  true_rank: [0, 1]
  width: 4
  encoder_depth: [0, 1, 2]
  decoder_depth: [0, 1, 2]
  sweeps: 2000                # Gibbs sweeps kept per chain; raise it if a cell is flagged
  chains: 8                   # chains run eight at a time
  inverse_temperature: 1e16   # t; the bias is about (multiplicity - 1)/log t
  prior_sd: 1                 # the standard deviation of the normal prior on every weight

# PCBMs with tanh units, and eq. 48's separately trained model, by the general sampler. Each cell
# measures the full CBM too, and takes seconds to minutes.
nonlinear_rlct:
  input_dim: 2
  output_dim: 1
  tacit_dim: [1, 2]
  concept_dim: 1
  true_rank: 0                  # the number of true tacit units
  activation: [linear, tanh]    # (default tanh)
  training: [joint, separate]   # separate is eq. 48, for linear units only (default joint)
  effort: 1                     # raise it if a cell is flagged
  input_factor: 1               # multiplies the number of fixed inputs

# The same study with categorical data, for Corollary 5.2.
softmax_rlct:
  study: nonlinear_rlct
  input_dim: 2
  output_dim: 0
  output_classes: 3    # a softmax with a free logit for each class (default 0)
  tacit_dim: [0, 1, 2]
  concept_dim: 1
  binary_concepts: 1   # how many of the concepts are Bernoulli (default 0)
  true_rank: 0
  activation: linear

# A second sweep of a study needs a name of its own. The two share their stored cells.
# diagonal:
#   study: risk
#   input_dim: [4, 8, 16]
#   rank: input_dim // 2     # derived from other keys
#   depth: [1, 2, 3]
#   sigma: [0.5, 1, 2]
#   zip: [depth, sigma]      # paired, not crossed
#   replicates: 3            # independent repeats, pooled; any simulated study takes it

# Your own studies: functions under @lb.study, in files beside this one.
# plugins: [ridge.py]
# ridge: {input_dim: [5, 10], n_samples: [20, 40], replicates: 50}

# Formats, labels, slices and sizes of figures, and figures of your own.
# plots:
#   formats: [png, pdf]
#   error_curves: {slice: {input_dim: 16}}
#   figure_1: {sweep: risk, y: excess_risk, hue: depth, size: [3.4, 2.6]}

# Your own tables: choose the number of tacit units and fit the model, into selection/<name>.nc.
# datasets:
#   meats:
#     path: meats.csv           # relative to this file
#     inputs: x_*               # names or globs
#     outputs: [fat, protein]   # or `label: kind`, to predict a class
#     concepts: water           # leave it out to choose the rank of a reduced rank regression
#     groups: batch             # rows that belong together; `select --help` has the other keys

# shard_seconds: 600   # the length of one simulation job; by default 1/32 of the pending work
# max_runtime: 240     # the most minutes that a Slurm job may ask for; by default the partition's
