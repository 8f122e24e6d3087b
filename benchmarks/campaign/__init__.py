"""The search for wrong code that benchmarks/correctness.py runs.

machines.py  the processors, and how a program is built and run on each
writer.py    random statements, and families of equal and nearly equal functions
shapes.py    what generated programs are made of: aliasing, handlers, exceptions and so on
subjects.py  a program to test, from that generator or from csmith
suites.py    the train programs that bring tests of their own
levers.py    a result with every lever forced on, and the levers that were withdrawn
trial.py     one program built with and without such a result, and compared
runtime/     start-up code, a linker script and the header of generated programs
"""
