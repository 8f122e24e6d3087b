"""Makes a corpus from an unmodified build, with each entry's own clang.

Example:
  compiler-rl extract_corpus --compile_commands build/compile_commands.json --output_path corpus
"""

from pathlib import Path

from absl import flags

from compiler_rl import progress
from compiler_rl.cli import options
from compiler_rl.corpus import compile_commands, extract, link_command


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
    database = Path(values.compile_commands).absolute()
    commands = compile_commands.read(Path(values.compile_commands))
    build = database if database.is_dir() else database.parent
    link = link_command.read(values.link_command, build) if values.link_command else None
    with progress.bar("Extracting", len(commands)) as bar:
        result = extract.extract(
            commands,
            Path(values.output_path),
            workers=values.num_workers,
            advance=bar.update,
            clang_path=values.clang_path,
            link_command=link,
        )
    for name, cause in result.failures.items():
        progress.say(f"Left out {name}: {cause}")
    for note in result.notes:
        progress.say(note)
    print(
        f"{values.output_path}: {len(result.modules)} modules "
        f"({len(result.failures)} failed, {result.skipped} not C or C++)"
    )
