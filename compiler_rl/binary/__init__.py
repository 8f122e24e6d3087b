"""What an image holds: ELF, flash and RAM, sizes by function, stack depth, and the checks."""
