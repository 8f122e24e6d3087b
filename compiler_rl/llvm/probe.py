"""The old name of `advisors.channel.probe`, which problems outside the package may import."""

from compiler_rl.advisors.channel.probe import DEFAULT_FEATURE, header, reports_default

__all__ = ["DEFAULT_FEATURE", "header", "reports_default"]
