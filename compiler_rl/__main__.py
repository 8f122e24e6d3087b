"""`python -m compiler_rl`, the same as `compiler-rl`."""

from compiler_rl.cli.main import main

main()
