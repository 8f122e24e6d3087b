"""Real open-source programs for the demo and the benchmarks, fetched when first needed."""
