"""`python -m rdvp`."""

import sys

from rdvp.cli.main import run_program

sys.exit(run_program())
