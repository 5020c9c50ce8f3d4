"""Prints the speed-ups of the Python package over NumPy, SciPy and scikit-learn. It needs all four installed."""

import argparse
import contextlib
import functools
import importlib
import importlib.metadata
import json
import signal
import statistics
import subprocess
import sys
import time
import timeit
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Matrix: TypeAlias = NDArray[np.float64]
Step: TypeAlias = Callable[[], object]
Shape: TypeAlias = tuple[int, ...]

SIZES = [2, 4, 8, 16, 32, 64, 128, 256, 500, 1000, 2000, 4000]
# m, n and k of gemm. syrk takes n and k, and trsm m and n.
SKINNY_SHAPES = [(2000, 1, 2000), (2000, 8, 2000), (8, 2000, 2000), (2000, 2000, 8), (8, 8, 100000), (64, 20000, 64)]
MEASUREMENT_SECONDS = 0.06


def make_random(*shape: int) -> Matrix:
    return np.random.default_rng(0).random(shape) - 0.5


def make_linalg_step(side: str, routine: str, shape: Shape) -> Step:
    """`shape` is the order, after the length of a stack if there is one. SciPy's check for NaN is turned off."""
    *batch_shape, n = shape
    module = {"SciPy": "scipy.linalg", "Tessera": "tessera.linalg"}.get(side, "numpy.linalg")
    function = getattr(importlib.import_module(module), routine.split()[0])
    options = {"check_finite": False} if side == "SciPy" else {}
    a = make_random(*(min(count, 1000) for count in batch_shape), n, n)
    if routine.startswith("cholesky"):
        a = a + a.mT + n * np.eye(n)
        options |= {"lower": True} if side == "SciPy" else {"upper": False}
    a = np.resize(a, (*batch_shape, n, n))
    b = make_random(*batch_shape, n, 1) if batch_shape else make_random(n)
    step = functools.partial(function, *((a, b) if routine.startswith("solve") else (a,)), **options)
    if routine.endswith("A @ B"):  # the product's threads may compete with the step's
        return lambda: (a @ a, step())
    return step


def make_blas_step(_side: str, routine: str, shape: Shape) -> Step:
    blas = importlib.import_module("scipy.linalg.blas")
    m, n, k = shape * 3 if len(shape) == 1 else shape
    if routine == "trsm":  # A is close to the identity, so that repeated solves keep B's scale
        a = np.asfortranarray(np.eye(m) + 1e-12 * make_random(m, m))
        return functools.partial(blas.dtrsm, 1.0, a, make_random(n, m).T, lower=1, overwrite_b=1)
    if routine == "syrk":
        n = min(n, 4000)
        return functools.partial(blas.dsyrk, 1.0, make_random(k, n).T, c=make_random(n, n).T, overwrite_c=1)
    if routine == "gemm":
        a, b, c = make_random(k, m).T, make_random(n, k).T, make_random(n, m).T
        return functools.partial(blas.dgemm, 1.0, a, b, c=c, overwrite_c=1)
    return functools.partial(np.matmul, make_random(m, k), make_random(k, n))


def make_sklearn_step(_side: str, routine: str, shape: Shape) -> Step:
    """`shape` is the numbers of samples and of features."""
    x = make_random(*shape)
    y = np.sin(x.sum(axis=1))
    if routine == "Ridge":
        ridge = importlib.import_module("sklearn.linear_model").Ridge()
        return lambda: ridge.fit(x, y)
    process = importlib.import_module("sklearn.gaussian_process").GaussianProcessRegressor(alpha=1e-2)
    return lambda: process.fit(x, y).predict(x[:500], return_std=True)


STEP_MAKERS = {maker.__name__: maker for maker in (make_linalg_step, make_blas_step, make_sklearn_step)}


def time_step(step: Step) -> float:
    """Returns the median seconds of a call. A long one is timed only once."""
    start = time.perf_counter()
    first_seconds = timeit.timeit(step, number=1)
    repeat_count = max(1, int(1e-3 / first_seconds))
    samples = []
    while time.perf_counter() - start < MEASUREMENT_SECONDS:
        samples.append(timeit.timeit(step, number=repeat_count) / repeat_count)
    return statistics.median(samples) if samples else first_seconds


def serve_requests(side: str) -> None:
    @functools.lru_cache(maxsize=1)
    def get_step(request: str) -> Step:
        maker_name, routine, shape = json.loads(request)
        return STEP_MAKERS[maker_name](side, routine, tuple(shape))

    for request in sys.stdin:
        print(time_step(get_step(request)), flush=True)


Timer: TypeAlias = Callable[[list[Any]], float]


@contextlib.contextmanager
def start_timer(side: str) -> Iterator[Timer]:
    """Each side has a process, which is stopped between requests, because OpenBLAS's idle threads spin."""
    launcher = ["-m", "tessera"] if side == "drop-in" else []
    command = [sys.executable, *launcher, __file__, "--serve", side]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def time_request(request: list[Any]) -> float:
            assert process.stdout is not None
            process.send_signal(signal.SIGCONT)
            print(json.dumps(request), file=process.stdin, flush=True)
            if not (reply := process.stdout.readline()):
                sys.exit(f"The process for {side} failed on {request}")
            process.send_signal(signal.SIGSTOP)
            return float(reply)

        try:
            yield time_request
        finally:
            process.kill()


@dataclass
class Table:
    section: str
    title: str
    make_step: Callable[[str, str, Shape], Step]
    routines: list[str]
    shapes: Sequence[Shape]
    sides: tuple[str, ...] = ("host", "drop-in")
    """The baselines, and last the side that is measured."""


def list_tables(sizes: list[int]) -> list[Table]:
    routines = ["solve", "cholesky", "inv"]
    products = ["gemm", "syrk", "trsm", "A @ B"]
    squares = [(n,) for n in sizes]
    stacks = [(100_000, n) for n in (3, 6, 12, 32)]
    mixed_routines = routines + [f"{routine} and A @ B" for routine in routines]
    return [
        Table("linalg", "tessera.linalg by n", make_linalg_step, routines, squares, ("NumPy", "SciPy", "Tessera")),
        Table("stacks", "Stacks by count x n", make_linalg_step, routines, stacks, ("NumPy", "Tessera")),
        Table("blas", "The drop-in by n", make_blas_step, products, squares),
        Table("blas", "The drop-in by m x n x k", make_blas_step, products, SKINNY_SHAPES),
        Table(
            "sklearn",
            "Fit and predict by samples x features",
            make_sklearn_step,
            ["GaussianProcessRegressor"],
            [(100, 5), (500, 5), (1500, 5)],
        ),
        Table(
            "sklearn",
            "Fit by samples x features",
            make_sklearn_step,
            ["Ridge"],
            [(200, 10), (100_000, 50), (10_000, 500), (8000, 2000), (2000, 8000)],
        ),
        Table("lapack", "numpy.linalg under the drop-in by n", make_linalg_step, mixed_routines, squares),
    ]


def print_table(table: Table, round_count: int) -> None:
    labels = ["x".join(map(str, shape)) for shape in table.shapes]
    width = max(5, *map(len, labels)) + 1
    has_mean = len(table.shapes[0]) == 1 and table.shapes[-1][0] >= 32
    print(f"\n{table.title:38}" + "".join(f"{label:>{width}}" for label in labels) + "  geomean from 32" * has_mean)
    with contextlib.ExitStack() as stack:
        timers = [stack.enter_context(start_timer(side)) for side in table.sides]
        for routine in table.routines:
            requests = [[table.make_step.__name__, routine, shape] for shape in table.shapes]
            samples = [[[timer(request) for timer in timers] for _ in range(round_count)] for request in requests]
            *baselines, measured = np.min(samples, axis=1).T
            for side, seconds in zip(table.sides, baselines, strict=False):
                ratios = seconds / measured
                row = f"{f'{routine} over {side}':38}" + "".join(f" {ratio:{width - 1}.2f}" for ratio in ratios)
                if has_mean:
                    row += f"{statistics.geometric_mean(ratios[np.ravel(table.shapes) >= 32]):17.2f}"
                print(row, flush=True)


def main() -> None:
    default_sections = ["linalg", "stacks", "blas", "sklearn"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument(
        "--sections", nargs="+", choices=[*default_sections, "lapack"], default=default_sections, help="the tables"
    )
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES, help="the orders of square matrices")
    parser.add_argument("--rounds", type=int, default=3, help="the minimum time over these rounds is used")
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if min(*arguments.sizes, arguments.rounds) < 1:
        parser.error("sizes and rounds must be positive")
    if arguments.serve:
        return serve_requests(arguments.serve)

    print(", ".join(f"{name} {importlib.metadata.version(name)}" for name in ("numpy", "scipy")))
    for table in list_tables(sorted(arguments.sizes)):
        if table.section in arguments.sections:
            print_table(table, arguments.rounds)


if __name__ == "__main__":
    main()
