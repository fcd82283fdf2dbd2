"""The parts of a run. Each takes the names of what to run, or none for its usual set."""

import os
from collections.abc import Callable, Iterable
from functools import partial

from bundle import Bundle, Test
from host import Host, Unfit
from jobs import Job, Session

CORES = len(os.sched_getaffinity(0))

# Between them they launch every kind of kernel, and none needs a fresh process for each of its
# tests. The quick ones come first, in case time runs out.
SANITIZED_TESTS = (
    "example-first_loss",
    "example-robust_regression",
    "runtime-tensors",
    "runtime-calls",
    "runtime-layouts",
    "sparse-products",
    "kernels-softmax",
    "kernels-epilogue",
    "kernels-matmul",
    "kernels-attention",
)
SANITIZER_TOOLS = {
    # Tests make driver calls fail on purpose. Padding keeps an overrun out of the next tensor.
    "memcheck": ["--report-api-errors=no", "--padding=256"],
    "racecheck": [],
    "initcheck": [],
    "synccheck": [],
}
SANITIZERS_AT_ONCE = 8  # each takes one of the ten connections that it allows by default
SANITIZER_FOUND_ERRORS = 99


def run_tests(session: Session, bundle: Bundle, host: Host, names: list[str]) -> None:
    chosen = _choose(bundle, names or bundle.tests)
    for is_parallel in (True, False):
        jobs = (
            Job(name, test.command, test.settings | host.settings)
            for name, test in chosen.items()
            if test.is_parallel == is_parallel
        )
        session.run(jobs, at_once=CORES if is_parallel else 1)


def run_python(session: Session, bundle: Bundle, host: Host, names: list[str]) -> None:
    if not host.python:
        raise Unfit("no Python has PyTorch, or even NumPy: name one in $PYTHON")
    folder = bundle.root / "python" / "tests"
    settings = host.settings | {
        "PYTHONPATH": os.pathsep.join([str(bundle.build / "python"), str(folder)]),
        "FUSEGRAD_TEST_DEVICES": "cuda",
    }
    jobs = (
        Job(name, [host.python, "-B", "-m", "unittest", "-v", name], settings)
        for name in names or sorted(file.stem for file in folder.glob("test_*.py"))
    )
    session.run(jobs, at_once=1)


def run_sanitizer(session: Session, bundle: Bundle, host: Host, names: list[str]) -> None:
    if not host.sanitizer:
        raise Unfit("compute-sanitizer is neither on the PATH nor in the CUDA toolkit")
    sanitizer = [host.sanitizer, f"--error-exitcode={SANITIZER_FOUND_ERRORS}"]
    jobs = (
        Job(
            f"{tool} {name}",
            [*sanitizer, f"--tool={tool}", *options, *test.command],
            test.settings | host.settings | {"CK_FORK": "no"},  # one process to attach to
        )
        for name, test in _choose(bundle, names or SANITIZED_TESTS).items()
        for tool, options in SANITIZER_TOOLS.items()
    )
    session.run(jobs, at_once=min(CORES, SANITIZERS_AT_ONCE))


def run_benchmarks(
    group: str, session: Session, bundle: Bundle, host: Host, names: list[str]
) -> None:
    if not host.python:
        raise Unfit("no Python 3.10 or later has PyTorch, or even NumPy: name one in $PYTHON")
    command = [
        host.python,
        str(bundle.root / "bench" / "run.py"),
        "--device=cuda",
        f"--build={bundle.build}",
        f"--results={session.results}",
        f"--limit={0.95 * session.seconds_left:.1f}",  # so that it ends in good order
        *(names or [group]),
    ]
    settings = host.settings | {"PYTHONDONTWRITEBYTECODE": "1"}
    session.run([Job("bench", command, settings, shows_output=True)], at_once=1)


def _choose(bundle: Bundle, names: Iterable[str]) -> dict[str, Test]:
    try:
        return {name: bundle.tests[name] for name in names}
    except KeyError as unknown:
        raise Unfit(f"no test is named {unknown}; there are {', '.join(bundle.tests)}") from None


PARTS: dict[str, Callable[[Session, Bundle, Host, list[str]], None]] = {
    "tests": run_tests,
    "python": run_python,
    "sanitizer": run_sanitizer,
    "bench": partial(run_benchmarks, "traced"),
    "bench-prewritten": partial(run_benchmarks, "prewritten"),  # one part has no time for both
    "bench-training": partial(run_benchmarks, "training"),
    "bench-solvers": partial(run_benchmarks, "solvers"),
}
