"""The pass plugin: its C++ source, and building it, finding it and talking to it."""
