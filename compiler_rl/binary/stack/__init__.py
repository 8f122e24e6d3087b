"""The worst-case stack depth of a linked image, read from its machine code.

depth.py       the entry points, their depths, and which functions made one too deep
graph.py       the longest chains of the call graph, whose cycles count once
frames.py      follows the stack pointer through one function
pointers.py    the vector table, and the other addresses that data holds
code.py        the image's functions and instructions, from llvm-objdump
operations.py  what an instruction does, in terms that all machines share
arm.py, aarch64.py, riscv.py, x86.py  translate one machine's instructions into those terms
"""
