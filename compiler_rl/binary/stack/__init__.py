"""The worst-case stack depth of a linked image, read from its machine code.

depth.py     the entries of an image and their depths
growth.py    whether one build's stack can get deeper than another's, and which functions cause it
segments.py  pairs the calls that a function makes in two builds, across what either has inlined
matching.py  which functions of two builds are the same
graph.py     the longest chains of the call graph, whose cycles count once
frames.py    follows the stack pointer through one function
pointers.py  the vector table, and the other addresses that data holds
code.py      the image's functions and instructions, from llvm-objdump
"""
