"""Talking to LLVM: its tools, the advisor channel, logs, remarks, objects and links."""
