#!/usr/bin/env python3
"""The same as `compiler-rl collect_traces`."""

import sys

from compiler_rl.cli import main

if __name__ == "__main__":
    main.main(["collect_traces", *sys.argv[1:]])
