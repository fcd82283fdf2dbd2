"""A custom objective for XGBoost, whose first and second derivatives come from one launch.

The loss is the negative binomial likelihood of overdispersed counts, which XGBoost lacks.
"""

import sys
from typing import Any

import numpy as np
import xgboost

import fusegrad as fg

SHAPE = 2.0  # the variance is mean + mean² / SHAPE


def negative_binomial(log_mean: fg.Expr, count: fg.Expr) -> fg.Value:
    return (count + SHAPE) * fg.softplus(log_mean - fg.log(SHAPE)) - count * log_mean


derivatives = fg.value_grad_hessian(negative_binomial)


def objective(scores: Any, data: xgboost.DMatrix) -> tuple[Any, Any]:
    _, slopes, curvatures = derivatives(scores, data.get_label())
    return slopes, curvatures[:, 0, 0]


def main() -> None:
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, (20_000, 3))
    log_mean = 1 + np.sin(3 * x[:, 0]) + x[:, 1] * x[:, 2]
    data = xgboost.DMatrix(x, random.negative_binomial(SHAPE, SHAPE / (SHAPE + np.exp(log_mean))))

    model = xgboost.train({"max_depth": 4, "eta": 0.2, "base_score": 0}, data, 60, obj=objective)

    error = np.std(model.predict(data, output_margin=True) - log_mean)
    print(f"the log of the mean varies by {log_mean.std():.2f}, and is found to {error:.2f}")
    sys.exit(bool(error > 0.2))


if __name__ == "__main__":
    main()
