"""Runs at the start of each Python that a test starts, and in pytest's own.

Such a process lives for seconds, and would spend a third of them searching torch's and MLflow's
objects for cycles: again and again during the imports, and then at its exit.
"""

import atexit
import gc
import os

gc.set_threshold(20_000, 10, 20)
if "GLOO_SOCKET_IFNAME" not in os.environ:  # a rank is tested for how it exits
    atexit.register(gc.freeze)
