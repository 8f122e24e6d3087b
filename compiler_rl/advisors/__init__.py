"""One session per run of clang or lld: who answers its advisors, and what was decided."""
