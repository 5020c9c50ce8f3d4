"""`python -m tessera`, threadpoolctl and signals."""

import os
import re
import subprocess
import sys
import tomllib

import numpy as np
import pytest
import threadpoolctl

import tessera


def run_python(*arguments, **variables):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=300)


def test_a_script_runs_unchanged_and_is_served(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys, threadpoolctl\n"
        "print(__name__, sys.argv[1:], sys.path[0], sys.flags.optimize, 'numpy' in sys.modules)\n"
        "print([pool['internal_api'] for pool in threadpoolctl.threadpool_info()])\n"
        "import numpy, scipy.linalg\n"
        "a = 4 * numpy.eye(200)\n"
        "print(numpy.linalg.inv(a)[0, 0], scipy.linalg.cholesky(a)[0, 0], (a @ (a + 1))[0, 0])\n"
        "sys.exit(7)\n"
    )
    result = run_python("-Om", "tessera", script, "--help", "two words", TESSERA_VERBOSE="1")
    assert result.stdout.splitlines() == [
        f"__main__ ['--help', 'two words'] {tmp_path} 1 False",
        "['tessera']",
        "0.25 2.0 20.0",
    ]
    assert result.returncode == 7
    assert re.search(r"dgesv.*dpotrf.*dgemm.*served [1-9]", result.stderr, re.DOTALL)


def test_a_module_runs_with_the_sitecustomize_of_its_environment(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.is_customized = True")
    (tmp_path / "example.py").write_text("import sys; print(sys.is_customized, sys.argv[1:])")
    search_path = os.pathsep.join([str(tmp_path), *sys.path])
    assert run_python("-m", "tessera", "-m", "example", "info", PYTHONPATH=search_path).stdout == "True ['info']\n"


def test_the_drop_in_and_the_package_share_their_workers():
    code = """
import os, numpy, tessera
a = numpy.eye(700)
thread_count = len(os.listdir("/proc/self/task"))
for solve in numpy.linalg.solve, tessera.linalg.solve:
    solve(a, a[0])
    print(len(os.listdir("/proc/self/task")) - thread_count)
"""
    result = run_python("-m", "tessera", "-c", code, TESSERA_WORKERS="3", TESSERA_BACKEND="tiled")
    assert result.stdout.split() == ["2", "2"]


def test_tune_writes_a_profile_that_info_shows(tmp_path):
    variables = {"XDG_CONFIG_HOME": str(tmp_path), "TESSERA_PROFILE": ""}
    options = ["--routines", "dpotrf", "--sizes", "8", "--budget", "60", "--workers", "1"]
    assert run_python("-m", "tessera", "tune", *options, **variables).returncode == 0
    profile = tmp_path / "tessera" / "profile.toml"
    assert tomllib.loads(profile.read_text())["machine"]
    info = run_python("-m", "tessera", "info", **variables).stdout
    assert f"Profile  {profile}\n" in info
    assert {"{c,d,s,z}gesv", "{c,z}hetrf", "dsgesv", "{c,d,s,z}gemm"} <= set(info.split())


def test_the_main_module_can_be_named_explicitly():
    result = run_python("-m", "tessera.__main__", "-c", "print(1)")
    assert (result.returncode, result.stdout) == (0, "1\n")


def test_no_command_prints_the_usage():
    result = run_python("-m", "tessera")
    assert (result.returncode, result.stderr[:6]) == (2, "Usage:")


def test_threadpoolctl_lists_and_limits_the_workers():
    worker_count = tessera.get_max_workers()
    controller = threadpoolctl.ThreadpoolController().select(internal_api="tessera")
    assert [(pool["num_threads"], pool["version"]) for pool in controller.info()] == [
        (worker_count, tessera.__version__)
    ]
    with controller.limit(limits=1, user_api="blas"):
        assert tessera.get_max_workers() == 1
        assert "workers=1" in tessera.linalg.solve_with_report(np.eye(500) + 1, np.ones(500)).plan
    assert tessera.get_max_workers() == worker_count
    with pytest.raises(ValueError, match="cannot be negative"):
        tessera.set_max_workers(-1)


def test_sigint_cancels_a_long_call():
    code = """
import os, signal, threading, numpy
from tessera import linalg
signal.signal(signal.SIGINT, signal.default_int_handler)
a = numpy.zeros((16000, 16000), numpy.float32)
numpy.fill_diagonal(a, 4)
def interrupt_once_started():
    while a[0, 0] == 4:
        pass
    os.kill(os.getpid(), signal.SIGINT)
threading.Thread(target=interrupt_once_started).start()
try:
    linalg.cholesky(a, lower=True, overwrite_a=True)
except KeyboardInterrupt:
    print(a[0, 0], a[-1, -1], linalg.solve(2 * numpy.eye(600), numpy.ones(600))[-1])
"""
    assert run_python("-c", code, TESSERA_WORKERS="2").stdout == "2.0 4.0 0.5\n"


@pytest.mark.parametrize("operation", ["refactor(a)", "append(a[5:])"])
def test_a_cancelled_factor_object_is_false_or_correct(operation):
    code = f"""
import contextlib, signal, numpy
from tessera import linalg
signal.signal(signal.SIGALRM, signal.default_int_handler)
a = numpy.ones((4500, 4500), numpy.float32)
numpy.fill_diagonal(a, len(a))
for delay_seconds in 0.01, 0.08, 0.16, 0.32:
    factors = linalg.Cholesky(a[:5, :5])
    with contextlib.suppress(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_REAL, delay_seconds)
        factors.{operation}
        signal.setitimer(signal.ITIMER_REAL, 0)
    matrix = a[: factors.order, : factors.order]
    print(factors.info == -1 or numpy.allclose(factors.solve(matrix.sum(1)), 1, atol=1e-2))
"""
    assert run_python("-c", code, TESSERA_WORKERS="2").stdout.split() == ["True"] * 4


def test_the_process_exits_while_a_daemon_thread_computes():
    code = """
import threading, numpy
from tessera import linalg
has_started = threading.Event()
def invert_forever():
    while True:
        linalg.inv(numpy.eye(50))
        has_started.set()
threading.Thread(target=invert_forever, daemon=True).start()
has_started.wait()
"""
    result = run_python("-c", code)
    assert (result.returncode, result.stderr) == (0, "")
