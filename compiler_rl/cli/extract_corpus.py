"""Makes a corpus from an unmodified build, with each entry's own clang.

Example:
  compiler-rl extract_corpus --compile_commands build/compile_commands.json --output_path corpus
"""

from absl import flags

from compiler_rl.cli import options
from compiler_rl.library.extraction import extract_corpus


def define_flags(values: flags.FlagValues) -> None:
    options.define_path(values, "compile_commands", "The build's compile_commands.json.")
    options.define_path(values, "output_path", "The corpus folder to write.")
    text = "A clang to compile every entry with. Default: the entry's own; for GCC, the newest."
    options.define_path(values, "clang_path", text, required=False)
    text = (
        "The command that links the program, or a file with it. Sizes are then those of that "
        "link. It runs beside compile_commands.json unless it starts with `cd FOLDER &&`."
    )
    options.define_path(values, "link_command", text, required=False)
    options.define_workers(values)


def run(values: flags.FlagValues) -> None:
    result = extract_corpus(
        values.compile_commands,
        values.output_path,
        link_command=values.link_command,
        clang_path=values.clang_path,
        num_workers=values.num_workers,
    )
    print(
        f"{values.output_path}: {len(result.modules)} modules "
        f"({len(result.failures)} failed, {result.skipped} not C or C++)"
    )
