# python train.py, then learnbounds run
plugins: [coefficient.py]

coefficient:
  checkpoint: "run/step_*.pt"
  labels: [data, model]
