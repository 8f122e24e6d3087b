"""Whether a link gives the image that a result recorded, or one that is no worse."""

import copy
import functools
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from compiler_rl.errors import Error, InputError
from compiler_rl.launcher import driver, notes
from compiler_rl.launcher.command import parse
from compiler_rl.launcher.link_contents import Contents
from compiler_rl.launcher.plan import Plan
from compiler_rl.launcher.policies import Named

_HIDES_SYMBOLS = ("s", "strip-all", "x", "discard-all", "retain-symbols-file")


class Record(NamedTuple):
    """One of a result's `images`."""

    output: str  # Empty in a result of `tune`, which does not know it.
    flash: int
    digest: str = ""
    sources: Sequence[str] = ()


def add_to(plan: Plan, result: Named, contents: Contents, *, strict: bool) -> None:
    """Checks what the link reads, and has `plan` check what it writes."""
    if record := _check_sources(plan, result, contents, strict):
        check = functools.partial(_check_image, plan, result, contents, record, strict)
        plan.after_link.append(check)


def _check_sources(plan: Plan, result: Named, contents: Contents, strict: bool) -> Record | None:
    """Returns what the image is to be held to, if this link is one that `result` was made for."""
    output = contents.command.outputs()[0]
    if not contents.makes_image:
        return None
    if not result.is_for_output(output):
        if any(each.is_from(result.digest) for each in contents.objects):
            name = os.path.basename(output)
            notes.say_once(
                f"unchecked {result.digest} {name}",
                f"note: {output} links objects that were compiled with {result.name}, but was not "
                f"checked with it. Add `--target {name}` to `compiler-rl shrink`.",
            )
        return None
    records = [each for each in _records(result) if each.output in ("", os.path.basename(output))]
    if not records:
        return None
    present = Counter(map(os.path.basename, plan.command.sources * plan.advises_compiles))
    for each in contents.objects if any(record.sources for record in records) else ():
        present.update({mark.source for mark in each.marks if mark.policy == result.digest})
    record = min(records, key=lambda r: ((Counter(r.sources) - present).total(), -len(r.sources)))
    if not (missing := sorted(Counter(record.sources) - present)):
        return record
    if record.output or strict:
        _report(
            f"{output} has no code of {', '.join(missing)} that was compiled with {result.name}. "
            "Put compiler-rl-cc before that compile (in a Makefile, let its recipe run $(CC) or "
            "$(CXX)), and build everything again. If the source is gone, or no longer built for "
            f"size, the result is stale. {result.how_to_refresh}",
            strict=strict,
        )
    return None  # Its size would only say the same again.


def _check_image(
    plan: Plan, result: Named, contents: Contents, record: Record, strict: bool
) -> None:
    from compiler_rl.binary import elf, loaded

    output = Path(contents.command.outputs()[0])
    if not output.is_file():
        return
    data, has_symbols = output.read_bytes(), not contents.inputs.has(*_HIDES_SYMBOLS)
    if not data.startswith(elf.MAGIC):
        data, has_symbols = _with_symbols(plan), True
    image = elf.Elf(data) if data.startswith(elf.MAGIC) else None  # A script can insist on flat.
    if image and loaded.digest(image) == record.digest:
        return
    faults = []
    if (flash := image.sizes().flash if image else len(data)) > record.flash:
        faults.append(f"it takes {flash:,} bytes of flash, not {record.flash:,}")
    rows = result.metadata.get("stacks", ())
    if stacks := {entry: numbers for name, entry, *numbers in rows if name == record.output}:
        from compiler_rl.binary.stack import depth

        try:
            llvm = driver.llvm(contents.command)
            found = depth.analyse(llvm, data if has_symbols else _with_symbols(plan))
            faults += found.outgrown(stacks)
        except Error as error:
            cause = error if image else "Its script makes it flat; let objcopy do that instead."
            _report(f"The stack of {output} cannot be checked. {cause}", strict=strict)
    if faults:
        _report(
            f"{output} has outgrown {result.name}: {'; '.join(faults)}. The result is stale, and "
            f"may now do worse than a plain build. {result.how_to_refresh}",
            strict=strict,
        )


def _with_symbols(plan: Plan) -> bytes:
    """The same image as ELF with symbols, for an output that is flat or stripped."""
    from compiler_rl.launcher import relink, serve

    with relink.elsewhere(plan.command) as (words, output):
        again = copy.copy(plan)
        again.command = parse(words)
        if serve.run(again):
            raise Error(f"{output.name} could not be linked once more, with symbols, to check it.")
        return output.read_bytes()


def _records(result: Named) -> list[Record]:
    settings = result.metadata
    if "images" not in settings and len(outputs := settings.get("outputs", ())) == 1:
        return [Record(outputs[0], settings["tuned_bytes"])] if result.is_tuned else []
    try:
        return [
            Record(*(each[key] for key in Record._fields)) for each in settings.get("images", ())
        ]
    except (KeyError, TypeError):
        raise InputError(f"The images of {result.name} are damaged. Restore the file.") from None


def _report(message: str, *, strict: bool) -> None:
    if strict:
        raise InputError(message)
    notes.say(f"warning: {message}")
