"""compiler-rl-cc. It runs once per compile, so it imports little, and imports it late."""
