"""Running a command of GCC with clang or lld, for a result of `shrink --from_gcc`."""
