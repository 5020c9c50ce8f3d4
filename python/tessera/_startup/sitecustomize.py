"""`python -m tessera` puts this directory on PYTHONPATH, so that threadpoolctl lists Tessera in an unchanged script."""

import contextlib
import importlib
import os
import sys

sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]

# A child process may belong to another environment.
with contextlib.suppress(ImportError):
    importlib.import_module("tessera")

# Runs the environment's own sitecustomize, which this module hides.
this_module = sys.modules.pop(__name__)
try:
    importlib.import_module(__name__)
except ModuleNotFoundError as error:
    if error.name != __name__:
        raise
finally:
    sys.modules.setdefault(__name__, this_module)
