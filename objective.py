from benchmark_ngm.plugin.objective import LogisticObjective


class Objective(LogisticObjective):
    """h(θ) = (1/N) Σ log(1 + exp(−yᵢ xᵢ·θ)) + (ν/2)‖θ‖², with no intercept."""

    name = "Regularized logistic regression"
    min_benchopt_version = "1.10"
    parameters = {"nu": [0.01], "max_epochs": [100]}
    requirements = [
        "numba",
        "scikit-learn",
        "filelock",
        "greenlet",
        "platformdirs",
        "pooch",
        "threadpoolctl",
        "tqdm",
        "pip::libsvmdata",
        "pip::xxhash",
    ]
