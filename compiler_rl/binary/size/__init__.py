"""The one model of a program's size, which the reward, `tune` and the reports share.

parts.py      cuts an object into its functions and variables, each with what it refers to
linker.py     prices parts as a link treats them: relaxed, with unwind data merged
image.py      says, from a linked image, which parts it kept and which it folded
placement.py  carries that over to one module that was compiled again, without a new link
"""
