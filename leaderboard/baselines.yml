# The project's own entries of offline-2, by folder. `solver` is written as for `benchopt run -s`.
# Record them with: benchmark-ngm retime --add leaderboard/baselines.yml
# The newton-cd solvers need scikit-learn 1.10, and so Python 3.12 or later.
ARNGM:
  solver: ARNGM-NumPy
  author: &us The benchmark_ngm project
  description: >-
    This project's own solver, which chooses a plan from the data's shape. Mostly it takes damped
    Newton steps with a ratio test. On text it is dual coordinate ascent, as in SDCA and LIBLINEAR,
    and takes Newton steps only if that slows down. The theorems of the ARNGM paper do not cover it,
    and it was developed with these datasets in view.
ARNGM-no-sweeps:
  solver: ARNGM-NumPy[sweeps=False]
  author: *us
  description: >-
    A control: ARNGM tuned without its dual coordinate ascent, so that every step is a damped
    Newton step.
ARNGM-exponential:
  solver: ARNGM-NumPy[schedule=exponential]
  author: *us
  description: >-
    The adaptively regularized natural gradient method of Wu, Hu, Zhang and Wen, with their
    exponentially growing batch. Its damping follows the gradient's norm, as in the regularized
    Newton method of Li, Fukushima, Qi and Yamashita. The paper's follows the residuals.
ARNGM-exponential-residual:
  solver: ARNGM-NumPy[schedule=exponential,damping=residual]
  author: *us
  description: >-
    The adaptively regularized natural gradient method of Wu, Hu, Zhang and Wen, with their
    exponentially growing batch, and their damping (16), which follows the residuals.
Adam:
  solver: Adam
  author: *us
  description: >-
    Adam (Kingma and Ba) at its default step, which is constant and not tuned to these tasks.
Cyanure-catalyst-miso:
  solver: Cyanure[solver=catalyst-miso]
  author: *us
  description: Cyanure's MISO, with Catalyst acceleration.
Cyanure-miso:
  solver: Cyanure[solver=miso]
  author: *us
  description: Cyanure's MISO, an incremental method.
Cyanure-qning-ista:
  solver: Cyanure[solver=qning-ista]
  author: *us
  description: Cyanure's full-gradient ISTA, with quasi-Newton (QNing) acceleration.
Cyanure-qning-miso:
  solver: Cyanure[solver=qning-miso]
  author: *us
  description: Cyanure's MISO, with quasi-Newton (QNing) acceleration.
GGN-SCORE:
  solver: GGN-SCORE
  author: *us
  description: >-
    Mini-batch generalized Gauss-Newton steps with self-concordant regularization (Adeoye and
    Bemporad). With a constant step it levels off above the optimum.
  link: https://arxiv.org/abs/2112.07344
L-BFGS:
  solver: L-BFGS
  author: *us
  description: SciPy's L-BFGS with a memory of 10, on this benchmark's kernels.
LIBLINEAR-dual:
  solver: LIBLINEAR[solver=dual]
  author: *us
  description: LIBLINEAR's dual coordinate descent, which runs on one thread.
LIBLINEAR-primal:
  solver: LIBLINEAR[solver=primal]
  author: *us
  description: LIBLINEAR's multi-core Newton-CG solver.
Newton:
  solver: Newton
  author: *us
  description: >-
    A control: Newton's method with a line search, on all rows. It factors the Hessian of up to 4,096
    parameters, and otherwise runs truncated conjugate gradients.
SDCA:
  solver: SDCA
  author: *us
  description: >-
    A control: stochastic dual coordinate ascent (Shalev-Shwartz and Zhang), with the same sweeps as
    ARNGM tuned. It has no parameter to tune.
SAGA:
  solver: SAGA
  author: *us
  description: >-
    Stochastic gradient steps, corrected by a table of past gradients (Defazio, Bach and
    Lacoste-Julien), at the default step.
SGD:
  solver: SGD
  author: *us
  description: Reshuffled mini-batch gradient descent with a decaying step.
sklearn-lbfgs:
  solver: sklearn[solver=lbfgs]
  author: *us
  description: scikit-learn's LogisticRegression with solver=lbfgs, without its checks of input.
sklearn-newton-cg:
  solver: sklearn[solver=newton-cg]
  author: *us
  description: >-
    scikit-learn's LogisticRegression with solver=newton-cg, without its checks of input.
sklearn-newton-cholesky:
  solver: sklearn[solver=newton-cholesky]
  author: *us
  description: >-
    scikit-learn's LogisticRegression with solver=newton-cholesky, without its checks of input.
sklearn-newton-cd:
  solver: sklearn[solver=newton-cd]
  author: *us
  description: >-
    scikit-learn's LogisticRegression with solver=newton-cd, a proximal Newton method by coordinate
    descent on the columns, without its checks of input.
sklearn-newton-cd-gram:
  solver: sklearn[solver=newton-cd-gram]
  author: *us
  description: >-
    scikit-learn's LogisticRegression with solver=newton-cd-gram, a proximal Newton method by
    coordinate descent on the Hessian, without its checks of input.
sklearn-saga:
  solver: sklearn[solver=saga]
  author: *us
  description: scikit-learn's LogisticRegression with solver=saga, without its checks of input.
STORM-exponential:
  solver: STORM[schedule=exponential]
  author: *us
  description: >-
    The stochastic trust-region method of Chen, Menickelly and Scheinberg, with a first-order model
    and an exponentially growing batch.
SVRG:
  solver: SVRG
  author: *us
  description: >-
    Stochastic gradient steps, corrected by a full gradient at a snapshot (Johnson and Zhang), at
    the default step.
