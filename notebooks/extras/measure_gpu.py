"""`python measure_gpu.py my-gpu` is another name for the command `papergpu measure my-gpu`."""

import sys

from papergpu.cli import main

if __name__ == "__main__":
    status = main(["measure", *sys.argv[1:]])
    sys.exit(1 if status == 2 else status)  # callers of this script expect 1 for a failure
