from typing import Any

from benchmark_ngm.plugin.methods import OwnMethod


class Solver(OwnMethod):
    """Gauss-Newton steps under self-concordant regularization (Adeoye and Bemporad)."""

    name = "GGN-SCORE"
    parameters = {"batch_size": [512], "alpha": [0.5], "m_h": [1.0]}
    method = "ggn_score"

    def skip(self, X: Any, y: Any, nu: float) -> tuple[bool, str | None]:
        if not nu:
            return True, "it needs nu > 0: its step inverts the penalty's Hessian."
        return super().skip(X, y, nu)
