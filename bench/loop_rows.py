"""The rows whose callbacks hold a loop, and that of the Jacobians."""

from dataclasses import replace

import jacobian
import loops
from row import Row, Target, Work


def _work(kind: str, items: int, steps: int, dtype: str, fmas: int, tolerance: float) -> Work:
    """The multiply-adds are those of a step, or of a pair of points."""
    return Work(kind, items, dtype, fmas * steps, tolerance, sizes=(steps,))


GARCH = _work(loops.GARCH, 1000, 2000, "float64", fmas=33, tolerance=1e-11)
HESTON = replace(
    _work(loops.HESTON, 100_000, loops.HESTON_STEPS, "float64", fmas=110, tolerance=1e-11),
    is_sampled=True,
)
ROLLOUT = _work(loops.ROLLOUT, 1024, 200, "float64", fmas=370, tolerance=1e-9)
KERNEL_SUM = _work(loops.KERNEL_SUM, 20_000, 20_000, "float32", fmas=25, tolerance=1e-4)
CHAMFER = _work(loops.CHAMFER, 20_000, 20_000, "float32", fmas=8, tolerance=1e-5)
JACOBIAN = Work(jacobian.KIND, 2**20, "float64", fmas=330, tolerance=1e-12)


def _row(work: Work, must: float, goal: float, peers: str) -> Row:
    return Row(work.kind, work, Target(must), Target(goal), peers, max_first_lag=0.5)


CPU_ROWS = (
    _row(GARCH, 3, 15, "jax:shard+w512+whole+forward drjit:forward+freeze"),
    _row(HESTON, 3, 10, "jax:shard+w512+noynn+remat drjit:freeze scalar_c"),
    _row(ROLLOUT, 5, 30, "jax:shard+w512+whole drjit:freeze"),
    _row(KERNEL_SUM, 3, 8, "jax:shard+w512+noynn drjit:freeze torch:compile+fast keops"),
    _row(CHAMFER, 2, 6, "jax:shard+w512 drjit:freeze torch:compile+fast keops"),
    _row(JACOBIAN, 4, 10, "jax:shard+w512+noynn"),
)
