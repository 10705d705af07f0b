# The project's own entries of real-1, by folder. `solver` is written as for `benchopt run -s`.
# Record them with: benchmark-ngm retime --suite real --add leaderboard/baselines-real.yml
# The newton-cd solvers need scikit-learn 1.10, and so Python 3.12 or later.
# The stochastic solvers' tuned settings are the best of: python -m benchmark_ngm.bench.settings
# LIBLINEAR's dual solver and Cyanure's plain MISO take no intercept, so they cannot enter.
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
L-BFGS:
  solver: L-BFGS
  author: *us
  description: SciPy's L-BFGS with a memory of 10, on this benchmark's kernels.
Cyanure-catalyst-miso:
  solver: Cyanure[solver=catalyst-miso]
  author: *us
  description: Cyanure's MISO, with Catalyst acceleration.
Cyanure-qning-ista:
  solver: Cyanure[solver=qning-ista]
  author: *us
  description: Cyanure's full-gradient ISTA, with quasi-Newton (QNing) acceleration.
Cyanure-qning-miso:
  solver: Cyanure[solver=qning-miso]
  author: *us
  description: Cyanure's MISO, with quasi-Newton (QNing) acceleration.
LIBLINEAR-primal:
  solver: LIBLINEAR[solver=primal]
  author: *us
  description: LIBLINEAR's multi-core Newton-CG solver, and under ℓ1 its newGLMNET.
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
glum:
  solver: glum
  author: *us
  description: glum's iteratively reweighted least squares, by coordinate descent under ℓ1.
skglm:
  solver: skglm
  author: *us
  description: skglm's proximal Newton method on working sets (Bertrand and others).
SGD:
  solver: SGD[batch_size=32,step_size=1.0]
  author: *us
  description: Reshuffled mini-batch gradient descent with a decaying step, at one tuned setting.
SVRG:
  solver: SVRG
  author: *us
  description: >-
    Stochastic gradient steps, corrected by a full gradient at a snapshot (Johnson and Zhang), at
    the default step.
SVRG-tuned:
  solver: SVRG[step_size=0.3]
  author: *us
  description: >-
    Stochastic gradient steps, corrected by a full gradient at a snapshot (Johnson and Zhang), at
    one tuned step.
SAGA:
  solver: SAGA
  author: *us
  description: >-
    Stochastic gradient steps, corrected by a table of past gradients (Defazio, Bach and
    Lacoste-Julien), at the default step.
SAGA-tuned:
  solver: SAGA[step_size=0.1]
  author: *us
  description: >-
    Stochastic gradient steps, corrected by a table of past gradients (Defazio, Bach and
    Lacoste-Julien), at one tuned step.
Adam:
  solver: Adam[batch_size=256,step_size=0.003]
  author: *us
  description: Adam (Kingma and Ba) with a constant step, at one tuned setting.
GGN-SCORE:
  solver: GGN-SCORE[alpha=1.0,batch_size=65536,m_h=0.0]
  author: *us
  description: >-
    Generalized Gauss-Newton steps with self-concordant regularization (Adeoye and Bemporad). Its
    best setting takes all the rows and the whole step, which is Newton's method with no line
    search. With mini-batches it levels off above the optimum.
  link: https://arxiv.org/abs/2112.07344
STORM-linear:
  solver: STORM[schedule=linear]
  author: *us
  description: >-
    The stochastic trust-region method of Chen, Menickelly and Scheinberg, with a first-order model,
    at the better of its two schedules.
ARNGM-Torch-CPU:
  solver: ARNGM-Torch-CUDA[device=cpu]
  author: *us
  description: >-
    ARNGM tuned on its Torch back end, run on the CPU because we had no GPU. It takes the CPU's
    plans, dual coordinate ascent on text included, and says nothing of a GPU's speed.
AdamW:
  solver: AdamW[batch_size=512,step_size=0.1]
  author: *us
  description: &network >-
    An optimiser for networks, here on a dense copy of the data and at one tuned setting. Its step
    falls along a cosine over the whole budget of passes, so the time limit may end it early.
Momentum:
  solver: Momentum[batch_size=512,step_size=3.0]
  author: *us
  description: *network
Muon:
  solver: Muon[batch_size=512,step_size=0.1]
  author: *us
  description: *network
SOAP:
  solver: SOAP[batch_size=512,step_size=0.1]
  author: *us
  description: *network
ScheduleFree:
  solver: ScheduleFree[batch_size=512]
  author: *us
  description: >-
    Schedule-Free AdamW (Defazio and others), an optimiser for networks, here on a dense copy of the
    data and at its authors' default step.
Prodigy:
  solver: Prodigy[batch_size=512]
  author: *us
  description: >-
    Prodigy (Mishchenko and Defazio), an optimiser for networks that estimates its own step, here on
    a dense copy of the data. The time limit may end its cosine early.
KFAC:
  solver: KFAC[damping=0.01]
  author: *us
  description: >-
    This project's Kronecker-factored natural gradient for networks, with one tuned and fixed
    damping, here on a dense copy of the data.
