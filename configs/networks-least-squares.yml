# A synthetic least-squares fit to high precision, at equal seconds, on all rows at each step.
# Report it with --best --axis time. See docs/networks.md.
objective:
  - Regularized logistic regression:
      loss: squared
      hidden: 32
      nu: 0
      max_epochs: 1000000
      max_seconds: 3
dataset:
  - Wave
solver:
  - ARNGM-NumPy
  - AdamW:
      step_size: [0.01, 0.03, 0.1, 0.3, 1.0]
      batch_size: 200
  - Momentum:
      step_size: [0.03, 0.1, 0.3]
      batch_size: 200
  - Muon:
      step_size: [0.1, 0.3, 1.0]
  - SOAP:
      step_size: [0.1, 0.3, 1.0]
  - KFAC:
      damping: [1.0e-10, 1.0e-8, 1.0e-6, 1.0e-4]
  - L-BFGS
n-repetitions: 3
max-runs: 1000
timeout: 600
output: networks-least-squares
