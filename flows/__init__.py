"""Prefect flows over the DVC pipeline."""

import os

# Prefect reads these on import, and reports usage to its makers unless told not to.
os.environ.setdefault("DO_NOT_TRACK", "1")
os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
