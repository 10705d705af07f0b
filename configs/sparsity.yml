# The l1 penalty and the elastic net, for every solver that takes them.
objective:
  - Regularized logistic regression:
      penalty: [l1, elastic_net]
      nu: [0.01, 0.001]
      fit_intercept: true
dataset:
  - Bundled:
      dataset: [digits, breast_cancer]
solver:
  - ARNGM-NumPy
  - GGN-SCORE
  - SVRG
  - SAGA
  - sklearn[solver=saga]
  - LIBLINEAR[solver=primal]
  - Cyanure[solver=qning-miso]
  - glum
  - skglm
n-repetitions: 3
timeout: 10
output: sparsity
