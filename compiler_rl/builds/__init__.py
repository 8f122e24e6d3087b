"""From an unmodified build to corpora, and from a result back into that build."""
