"""A portable policy as the SavedModel and the TFLite model that LLVM can be built with."""

from compiler_rl import tensorflow_setup

tensorflow_setup.load()

from compiler_rl.export.folder import check_output, export  # noqa: E402

__all__ = ["check_output", "export"]
