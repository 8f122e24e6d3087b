"""The problems as Gymnasium environments. `import compiler_rl` runs this file, so it is empty."""
