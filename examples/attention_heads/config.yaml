# python train.py, then learnbounds run
plugins: [head_coefficient.py, head_susceptibility.py]

head_coefficient:
  checkpoint: "run/step_*.safetensors"
  head: [l0h0, l0h1, l1h0, l1h1]

head_susceptibility:
  checkpoint: run/step_2000.safetensors
