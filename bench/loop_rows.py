"""The rows whose callbacks hold a loop."""

import loops
from row import Row, Target, Work


def _work(kind: str, items: int, steps: int, dtype: str, fmas: int, tolerance: float) -> Work:
    """The multiply-adds are those of a step, or of a pair of points."""
    return Work(kind, items, dtype, fmas * steps, tolerance, sizes=(steps,))


GARCH = _work(loops.GARCH, 1000, 2000, "float64", fmas=33, tolerance=1e-11)
ROLLOUT = _work(loops.ROLLOUT, 1024, 200, "float64", fmas=370, tolerance=1e-9)
KERNEL_SUM = _work(loops.KERNEL_SUM, 20_000, 20_000, "float32", fmas=25, tolerance=1e-4)
CHAMFER = _work(loops.CHAMFER, 20_000, 20_000, "float32", fmas=8, tolerance=1e-5)

CPU_ROWS = (
    Row(GARCH.kind, GARCH, Target(3), Target(15), ""),
    Row(ROLLOUT.kind, ROLLOUT, Target(5), Target(30), ""),
    Row(KERNEL_SUM.kind, KERNEL_SUM, Target(3), Target(8), ""),
    Row(CHAMFER.kind, CHAMFER, Target(2), Target(6), ""),
)
