"""Natural gradient methods and their rivals on L2-regularized logistic regression."""

__version__ = "0.1.0"
