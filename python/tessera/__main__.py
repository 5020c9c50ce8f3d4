"""Usage: python -m tessera SCRIPT [ARGUMENT...]
       python -m tessera -m MODULE [ARGUMENT...]
       python -m tessera -c CODE [ARGUMENT...]
       python -m tessera tune [OPTION...]
       python -m tessera info

The first three run Python with Tessera under NumPy, SciPy and all that uses them.
With TESSERA_VERBOSE=1 they log each call, and the number of calls at exit.

  tune   finds the fastest plans for this machine and stores them (see tune --help)
  info   shows the machine, the profile and the routines that are served
"""

import os
import re
import sys
import textwrap
from pathlib import Path
from typing import NoReturn

from tessera import _tessera

PACKAGE_DIRECTORY = Path(_tessera.__file__).absolute().parent
DROP_IN = PACKAGE_DIRECTORY / "libtessera_lapack.so"


def prepend_to_variable(name: str, value: object) -> None:
    os.environ[name] = ":".join(filter(None, [str(value), os.environ.get(name)]))


def get_interpreter_options(argument_count: int) -> list[str]:
    """Returns the options before `-m tessera`, which may also be written `-mtessera` or `-um tessera`."""
    options = sys.orig_argv[1 : len(sys.orig_argv) - argument_count]
    options[-1] = options[-1].removesuffix(".__main__")
    if options[-1] == "tessera":
        options.pop()
    last_options = re.sub("m(tessera)?$", "", options.pop())
    return [*options, last_options] if re.fullmatch("-[a-zA-Z]+", last_options) else options


def run_preloaded(arguments: list[str]) -> NoReturn:
    """Replaces this process, so that the script gets the usual `sys.argv`, `sys.path`, signals and exit status."""
    if ":" in str(DROP_IN):
        sys.exit(f"tessera: {DROP_IN} cannot be preloaded, because its path contains a colon")
    if " " in str(DROP_IN):  # LD_PRELOAD splits at spaces too
        prepend_to_variable("LD_LIBRARY_PATH", PACKAGE_DIRECTORY)
        prepend_to_variable("LD_PRELOAD", DROP_IN.name)
    else:
        prepend_to_variable("LD_PRELOAD", DROP_IN)
    prepend_to_variable("PYTHONPATH", PACKAGE_DIRECTORY / "_startup")
    os.execv(sys.executable, [sys.executable, *get_interpreter_options(len(arguments)), *arguments])


def run_tuner(arguments: list[str]) -> NoReturn:
    program = PACKAGE_DIRECTORY / "tessera-autotune"
    os.execv(program, [str(program), *arguments])


def list_served_routines() -> list[str]:
    """Returns the drop-in's exports without the prefixes and suffixes of their aliases, as in `{c,d,s,z}gesv`."""
    symbols = re.findall(r"(\w+)\s*;", (PACKAGE_DIRECTORY / "exports.map").read_text())
    precisions: dict[str, set[str]] = {}
    for symbol in symbols:
        name = re.sub(r"^(scipy_)?(cblas_)?|_?(64)?_?$", "", symbol)
        precisions.setdefault(name[1:], set()).add(name[0])
    return [
        ("{" + ",".join(sorted(letters)) + "}" if len(letters) > 1 else min(letters)) + stem
        for stem, letters in precisions.items()
    ]


def print_info() -> None:
    rows = [("Version", _tessera.version), *_tessera.describe_environment()]
    if "Profile" not in dict(rows):
        rows.append(("Profile", "none: `python -m tessera tune` creates one"))
    rows += [("Drop-in", str(DROP_IN)), ("Serves", "\n".join(textwrap.wrap(" ".join(list_served_routines()), 100)))]
    for label, value in rows:
        print(f"{label:9}" + value.replace("\n", "\n" + " " * 9))


def main() -> None:
    match sys.argv[1:]:
        case ["-h" | "--help", *_]:
            print(__doc__, end="")
        case ["info"]:
            print_info()
        case ["tune", *arguments]:
            run_tuner(arguments)
        case [] | ["info", *_]:
            print(__doc__, end="", file=sys.stderr)
            sys.exit(2)
        case arguments:
            run_preloaded(arguments)


if __name__ == "__main__":
    main()
