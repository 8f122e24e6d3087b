"""The flags of the best plain build: every documented one that a size-conscious user sets.

Those that depend on the machine are in targets.py.
"""

_LEAN = ("-ffunction-sections", "-fdata-sections", "-fno-asynchronous-unwind-tables")

CLANG_LINK = ("-Oz", "-fuse-ld=lld", "-Wl,--gc-sections", "-Wl,--icf=safe", "-Wl,-O2")
# GCC makes its code at the link. Its linker has no --icf, but -Os folds equal functions itself.
GCC_LINK = ("-Os", "-flto", *_LEAN, "-Wl,--gc-sections", "-Wl,-O2")


def for_clang(source: str, lto: str, is_shared_library: bool) -> tuple[str, ...]:
    flags = ("-Oz", *_for_both(source, is_shared_library))
    if lto == "full" and not source.endswith(".c"):
        return (*flags, "-fwhole-program-vtables", "-fvirtual-function-elimination")
    return flags


def for_gcc(source: str, is_shared_library: bool) -> tuple[str, ...]:
    return ("-Os", "-flto", *_for_both(source, is_shared_library))


def _for_both(source: str, is_shared_library: bool) -> tuple[str, ...]:
    flags = ("-DNDEBUG", *_LEAN, "-w", *(["-fPIC"] if is_shared_library else []))
    if source.endswith(".c"):
        return (*flags, "-fno-unwind-tables")
    # A library that does not mark its interface would export nothing if all were hidden.
    return (*flags, "-fvisibility-inlines-hidden" if is_shared_library else "-fvisibility=hidden")
