"""The lever of inlining decisions."""
