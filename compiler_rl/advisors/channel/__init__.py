"""The route through LLVM's interactive advisors, which needs nothing but stock clang."""
