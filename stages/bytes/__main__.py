"""Run the byte stage that the first argument names."""

import sys

from vocabx.stages import run_stage

if __name__ == "__main__":
    run_stage(sys.argv.pop(1))
