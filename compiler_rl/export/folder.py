"""The export folder. docs/export.md describes it."""

import shutil
from pathlib import Path

from compiler_rl import tensorflow_setup
from compiler_rl.export import models
from compiler_rl.llvm import ir2vec
from compiler_rl.policy import file
from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.storage import files, scratch

_TFLITE = "model.tflite"
_OUTPUT_SPEC = "output_spec.json"
_REQUIRED = {file.FILE_NAME, "saved_model.pb", _TFLITE, _OUTPUT_SPEC}
_OPTIONAL = {
    ir2vec.FILE_NAME,
    "assets",
    "fingerprint.pb",
    "variables",
    "variables/variables.index",
    "variables/variables.data-00000-of-00001",
}


def export(policy: PortablePolicy, output: Path) -> None:
    """Writes the folder `output`, which may be absent, empty or an earlier export."""
    check_output(output)
    with scratch.directory() as folder:
        staged = folder / "export"
        file.save(policy, staged / file.FILE_NAME)
        with tensorflow_setup.quiet():
            models.write_saved_model(policy, staged)
            tflite = models.convert_to_tflite(staged)
            files.write_json(staged / _OUTPUT_SPEC, models.output_spec(policy.action, tflite))
        files.write_bytes(staged / _TFLITE, tflite)
        if vocabulary := ir2vec.stored(policy.metadata):
            vocabulary.write(staged)
        _publish(staged, output.resolve())


def check_output(output: Path) -> None:
    """Raises `InputError` if exporting to `output` would delete anything but an export."""
    files.check_replaceable(output, "an earlier export with nothing added", _is_export)


def _is_export(path: Path) -> bool:
    if not all((path / name).is_file() for name in _REQUIRED):
        return False
    return all(str(each.relative_to(path)) in _REQUIRED | _OPTIONAL for each in path.rglob("*"))


def _publish(staged: Path, output: Path) -> None:
    """By renaming, so that a reader never finds half an export, or a mixture of two."""
    files.remove_partial_files(output.parent, output.name)
    partial = files.partial_name(output)
    earlier = partial.with_suffix(".earlier")
    try:
        shutil.copytree(staged, partial)
        check_output(output)  # Again: converting took seconds.
        if output.is_dir():
            output.rename(earlier)
        else:
            output.unlink(missing_ok=True)
        partial.rename(output)
    finally:
        if earlier.exists() and not output.exists():
            earlier.rename(output)
        shutil.rmtree(partial, ignore_errors=True)
        shutil.rmtree(earlier, ignore_errors=True)
