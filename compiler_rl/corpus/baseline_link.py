"""Giving a new corpus its link, with every module's default object in it."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from compiler_rl.corpus import capture, stored_link
from compiler_rl.corpus.corpus import Corpus
from compiler_rl.corpus.link_command import LinkCommand
from compiler_rl.llvm import process, toolchain
from compiler_rl.llvm.link import Link
from compiler_rl.storage import scratch


def store(
    corpus: Corpus,
    command: LinkCommand | None,
    objects: Mapping[str, Path],
    clang: toolchain.Toolchain,
    workers: int,
    timeout: float,
    notes: list[str],
) -> Link:
    with scratch.directory() as folder, ThreadPoolExecutor(workers) as pool:
        inputs = capture.Inputs(folder)
        link = capture.capture(command, objects, clang, inputs) if command else None
        link = link or capture.stand_in(list(corpus.modules))
        names = linked_modules(corpus, link)

        def compile_default(number: int) -> Path:
            module, paths = corpus.load(names[number])
            made = folder / f"{number}.o"
            process.run(module.command(clang.clang, paths, made), timeout=timeout)
            return made

        # The build's own objects may be stale or made with a policy, so they are not the baseline.
        made = zip(names, pool.map(compile_default, range(len(names))), strict=True)
        link = link.with_objects({name: inputs.add(path.read_bytes()) for name, path in made})
        link = capture.with_lto(link, [corpus.load(name)[0].arguments for name in names])
        if command:
            notes.append(capture.verify(link, command.output, clang, inputs))
        else:
            notes.append(
                "This build uses LTO, and without --link_command nothing says what its program "
                "uses. Sizes will be those of an LTO link that keeps every symbol."
            )
        stored_link.write(corpus.path, link, inputs.paths)
    if unused := sorted(set(corpus.modules).difference(names)):
        notes.append(f"Left out {len(unused)} modules that the link does not read, as {unused[0]}")
        for name in unused:
            for suffix in (".bc", ".cmd"):
                (corpus.path / f"{name}{suffix}").unlink()
    return link


def linked_modules(corpus: Corpus, link: Link) -> list[str]:
    linked = {each.module for each in link.inputs}
    return [name for name in corpus.modules if name in linked]
