"""The two register allocation problems, `eviction` and `priority`. An episode is one function."""
