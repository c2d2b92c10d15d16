seed: 0
plugins: [ising.py, relu_class.py]

ising:
  nodes: 6
  edges: 3
  coupling: [0.25, 1]
  misplaced: [0, 1]   # edges that an answer may put in the wrong place
  n_samples: [1, 2, 3, 5, 10, 20, 40, 80, 160]

relu_class:
  input_dim: 4
  depth: 2
  rank: 2
  n_samples: [1, 3, 6, 12, 25, 50, 100, 200, 400, 800, 1600, 3200]
