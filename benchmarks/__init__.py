"""The measurements in `README.md`. Run `python -m benchmarks --help` from the checkout."""

import sys
from pathlib import Path

# The benchmarks use the tests' servers and encoders.
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
