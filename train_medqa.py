"""`python train_medqa.py ...` is `egat-medqa train ...`."""

import sys

from egat_medqa.cli import script

if __name__ == "__main__":
    sys.argv.insert(1, "train")
    script()
