"""LLVM's own options, which clang and lld take after `-mllvm`."""


def mllvm(*options: str) -> list[str]:
    return [word for option in options for word in ("-mllvm", option)]
