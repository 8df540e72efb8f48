"""`python train_medqa.py ...` is `egat-medqa train ...`."""

import sys

from egat_medqa.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
