# ARNGM and its rivals on real data that needs no download.
objective:
  - Regularized logistic regression:
      nu: 0.01
      max_epochs: 100
dataset:
  - Bundled:
      dataset: [digits, breast_cancer]
solver:
  - ARNGM-NumPy:
      schedule: [adaptive, exponential]
  - GGN-SCORE
  - STORM
  - SGD
  - L-BFGS
n-repetitions: 3
timeout: 20
