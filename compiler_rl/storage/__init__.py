"""Files on disk: atomic writes, array archives, the cache and scratch folders."""
