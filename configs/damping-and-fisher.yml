# Both dampings and all three Fisher estimates, under the paper's exponential batches.
objective:
  - Regularized logistic regression:
      nu: 0.01
      max_epochs: 20
dataset:
  - Bundled:
      dataset: digits
  - Simulated[shape=rcv1]
  - Simulated[shape=susy,fraction=0.02]
solver:
  - ARNGM-NumPy:
      schedule: exponential
      damping: [gradient, residual]
      fisher: [exact, sampled, empirical]
n-repetitions: 5
timeout: 100
output: damping-and-fisher
