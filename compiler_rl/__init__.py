"""Learned inlining and register allocation policies for stock clang."""
