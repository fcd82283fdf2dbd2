"""What the sparse rows compute. ours/sparse.c makes the same calls in fusegrad.

The inputs are a CSR pattern, its values, a vector and a cotangent. The outputs are the product or
the solution, and the gradients in the vector and in the values. A solve has two sets of values,
which its calls take in turn, so that each has a new matrix.
"""

import numpy as np

from workloads import Arrays

PRODUCT, SOLVE = "spmv-grad", "sparse-solve"
KINDS = (PRODUCT, SOLVE)


def make_inputs(kind: str, height: int, width: int) -> Arrays:
    """Upwind convection and diffusion on a grid, with a random speed at each point."""
    rng = np.random.default_rng(0)
    y, x = np.divmod(np.arange(height * width), width)
    is_inside = np.stack([y > 0, x > 0, x >= 0, x < width - 1, y < height - 1], 1)
    columns = (y * width + x)[:, None] + [-width, -1, 0, 1, width]
    starts = np.concatenate([[0], is_inside.sum(1).cumsum()])

    def values() -> np.ndarray:
        down, right = rng.uniform(0, 1, (2, len(x)))
        ones = np.ones_like(down)
        return np.stack([-1 - down, -1 - right, 4 + down + right, -ones, -ones], 1)[is_inside]

    return [
        starts.astype("int32"),
        columns[is_inside].astype("int32"),
        np.stack([values(), values()]) if kind == SOLVE else values(),
        *rng.standard_normal((2, len(x))),
    ]
