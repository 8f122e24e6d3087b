#!/usr/bin/env python3
"""The same as `compiler-rl train_locally`."""

import sys

from compiler_rl.cli import main

if __name__ == "__main__":
    main.main(["train_locally", *sys.argv[1:]])
