#!/usr/bin/env python3
"""The same as `compiler-rl export_policy`."""

import sys

from compiler_rl.cli import main

if __name__ == "__main__":
    main.main(["export_policy", *sys.argv[1:]])
