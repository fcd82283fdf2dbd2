"""The rows of the benchmark. The groups beside `traced` have files of their own."""

import math
from dataclasses import replace

import loop_rows
import prewritten_rows
import solver_rows
import training_rows
from row import PAST_L2, Row, Target, Timing, Work
from workloads import VOCABULARY

FOCAL = Work("focal", 2**24, "float32", fmas=40)
PEAKS = Work("peaks", 2**24, "float32", fmas=54)
GREEKS = Work("greeks", 2**22, "float32", fmas=125)
ADAM = Work("adam", 2**24, "float32", fmas=16, tolerance=2e-6)  # the decay is only 1e-5
PEAKS_HESSIAN = Work("peaks-hessian", 2**22, "float64", fmas=145, tolerance=1e-11)
CIOU = Work("ciou", 2**22, "float32", fmas=160)
REPROJECT = Work("reproject", 2**20, "float64", fmas=210, tolerance=1e-10, max_extra_mib=math.inf)
XENT = Work("xent", 2048, "float32", fmas=17 * VOCABULARY, stand_in_items=37)
FOCAL_SMALL = Work("focal", 1024, "float32", fmas=40)
PEAKS_SMALL = Work("peaks", 250, "float64", fmas=72, tolerance=1e-11)

CPU_ROWS = (
    Row(
        "focal",
        FOCAL,
        must=Target(1.5),
        goal=Target(3),
        peers="torch torch:compile torch:compile+fast jax:w512 drjit drjit:symbolic",
    ),
    Row(
        "peaks",
        PEAKS,
        must=Target(1.5),
        goal=Target(3),
        peers="torch torch:compile+fast jax drjit:symbolic",
    ),
    Row("mpi-scaling", PEAKS, must=Target(0.9), goal=Target(1), peers="two-threads", ours="mpi"),
    Row(
        "peaks-f64",
        Work("peaks", 2**22, "float64", fmas=72, tolerance=1e-11),
        must=Target(1.3),
        goal=Target(2.5),
        peers="torch torch:compile+fast jax drjit:symbolic",
    ),
    Row(
        "greeks",
        GREEKS,
        must=Target(1.2),
        goal=Target(2.5),
        peers="torch torch:compile torch:compile+fast jax:w512 drjit",
    ),
    Row(
        "adam",
        ADAM,
        must=Target(0.95),
        goal=Target(1.1),
        peers="torch:fused torch:compile jax drjit",
    ),
    Row(
        "focal-small",
        FOCAL_SMALL,
        must=Target(4),
        goal=Target(10),
        peers="torch torch:compile jax drjit:freeze",
    ),
    Row(
        "python-small",
        FOCAL_SMALL,
        must=Target(1.5),
        goal=Target(4),
        peers="jax jax:numpy",
        ours="python",
    ),
    Row(
        "peaks-small",
        PEAKS_SMALL,
        must=Target(5),
        goal=Target(15),
        peers="torch torch:compile jax:w512+noynn drjit:freeze+symbolic",
    ),
    Row(
        "cold",
        FOCAL_SMALL,
        must=Target(0.2),
        goal=Target(2),
        peers="torch:compile jax drjit",
        timing=Timing.COLD,
    ),
    Row(
        "restart",
        FOCAL_SMALL,
        must=Target(2),
        goal=Target(10),
        peers="torch:compile jax:cache drjit",
        timing=Timing.RESTART,
    ),
    Row(
        "ciou",
        CIOU,
        must=Target(2),
        goal=Target(4),
        peers="torch torch:compile+flip jax:w512 drjit",
    ),
    Row(
        "reproject",
        REPROJECT,
        must=Target(1.5),
        goal=Target(3),
        peers="torch torch:compile jax drjit",
    ),
    Row(
        "xent",
        XENT,
        must=Target(1.5),
        goal=Target(2.5),
        peers="torch torch:compile jax drjit",
    ),
    Row(
        "peaks-hessian",
        PEAKS_HESSIAN,
        must=Target(3),
        goal=Target(10),
        peers="torch torch:compile+fast jax",  # Dr.Jit has no second derivatives
    ),
)

GPU_PEERS = "torch:compile torch:compile+fast+tune jax"


def _gpu_bandwidth_row(name: str, work: Work, peers: str = GPU_PEERS) -> Row:
    must, goal = Target(1, share=0.8), Target(1, share=0.95)
    return Row(name, work.times(PAST_L2), must, goal, peers, Timing.QUEUED)


def _gpu_arithmetic_row(name: str, work: Work) -> Row:
    return Row(name, work.times(PAST_L2), Target(1.2), Target(3), GPU_PEERS, Timing.QUEUED)


def _gpu_latency_row(name: str, work: Work) -> Row:
    return Row(name, work, Target(2), Target(2, lag=1e-6), "torch:compile torch:compile+graph jax")


def _gpu_middle_row(work: Work, exponent: int) -> Row:
    """Too few items to leave the L2 cache, or to hide a launch and each block's set-up."""
    sized = replace(work, items=2**exponent)
    peers = "torch:compile torch:compile+graph jax"
    return Row(f"{work.kind}-2p{exponent}", sized, Target(1.5), Target(3), peers)


# Each kind of target comes early, in case time runs out.
GPU_ROWS = (
    _gpu_bandwidth_row("focal", FOCAL),
    _gpu_latency_row("focal-small", FOCAL_SMALL),
    _gpu_arithmetic_row("peaks", PEAKS),
    _gpu_bandwidth_row("greeks", GREEKS),
    # PyTorch's fused CUDA step rounds beta2 to f32 before taking it from 1, which costs 3.5e-6.
    _gpu_bandwidth_row("adam", replace(ADAM, tolerance=6e-6), f"torch:fused {GPU_PEERS}"),
    _gpu_latency_row("peaks-small", PEAKS_SMALL),
    _gpu_bandwidth_row("ciou", CIOU),
    _gpu_arithmetic_row("reproject", REPROJECT),
    _gpu_bandwidth_row("xent", XENT),
    _gpu_arithmetic_row("peaks-hessian", PEAKS_HESSIAN),
    *(_gpu_middle_row(work, exponent) for work in (FOCAL, PEAKS) for exponent in (16, 20)),
)

# For each device, by a name that selects the whole group.
GROUPS: dict[str, dict[str, tuple[Row, ...]]] = {
    "cpu": {
        "traced": CPU_ROWS,
        "loops": loop_rows.CPU_ROWS,
        "prewritten": prewritten_rows.CPU_ROWS,
        "training": training_rows.CPU_ROWS,
        "solvers": solver_rows.CPU_ROWS,
    },
    "cuda": {
        "traced": GPU_ROWS,
        "prewritten": prewritten_rows.GPU_ROWS,
        "training": training_rows.GPU_ROWS,
        "solvers": solver_rows.GPU_ROWS,
    },
}
