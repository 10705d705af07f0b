# The leaderboard's libsvm suite, version 1. Add: -s YourSolver -s L-BFGS
objective:
  - Regularized logistic regression:
      nu: [0.01, inv_n]
      max_epochs: 100
dataset:
  - LIBSVM:
      dataset: [a9a, w8a, ijcnn1, rcv1.binary, news20.binary, SUSY, kdd]
solver:
  - L-BFGS
seed: 0
plot: false
n-repetitions: 3
timeout: 1800
