"""Keeping the meaning of a link's rules, which the compiles before it could not see.

What is decided in the link's own command is told the rules. What was decided earlier is checked.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from compiler_rl.advisors.request import Inliner
from compiler_rl.errors import InputError
from compiler_rl.launcher import driver, link
from compiler_rl.launcher.link_contents import OUTLINED, Contents, Object
from compiler_rl.llvm import bitcode, cc1, link_rules
from compiler_rl.llvm.symbols import source_name


class _Conflict(NamedTuple):
    object: Object
    cause: str
    exclude: tuple[str, ...]  # Empty if the outliner is to blame.


def protect(inliner: Inliner, contents: Contents) -> Inliner:
    """`inliner` with the link's rules, if the command has bitcode or sources of its own."""
    if not (contents.command.sources or any(each.is_bitcode for each in contents.objects)):
        return inliner
    rules, placed = contents.rules, list(inliner.placed)
    jobs = driver.optimising_jobs(contents.command) if contents.command.sources else []
    for file in ["", *(cc1.value_of(j, "-o") or "" for j in jobs if not cc1.emits_bitcode(j))]:
        placed += ["*"] if file and rules.places_file(file) else rules.patterns_in(file)
    for each in contents.objects if rules.rules else ():
        if each.is_bitcode and (file := _file_for_script(each, contents)):
            if rules.places_file(file):
                placed += _functions(each, contents)
            placed += rules.patterns_in(file)
    exclude = (*inliner.exclude, *sorted(_replaced(contents)))
    return inliner._replace(exclude=exclude, placed=tuple(dict.fromkeys(placed)))


def check(contents: Contents, exclude: tuple[str, ...]) -> None:
    """Raises `InputError` if a compile has changed what a rule of this link applies to."""
    rules = contents.rules
    if not (rules.replaced or rules.rules or rules.allows_duplicates):
        return
    marked = [each for each in contents.objects if each.marks]
    replaced = _replaced(contents) if marked else frozenset()
    found = [
        conflict
        for each in marked
        for conflict in (
            *_at_calls(each, replaced, contents),
            *_by_recipes(each, contents),
            *_by_outlining(each, contents),
        )
        if contents.is_linked(each)
    ]
    if not found:
        return
    fixes = []
    if names := [source_name(name) for conflict in found for name in conflict.exclude]:
        patterns = " ".join(dict.fromkeys([*exclude, *names]))
        fixes.append(f"set COMPILER_RL_EXCLUDE='{patterns}'")
    if outlined := {m.source for c in found if not c.exclude for m in c.object.marks}:
        fixes.append(f"give -mno-outline to {', '.join(sorted(outlined))}")
    objects = ", ".join(dict.fromkeys(conflict.object.name for conflict in found))
    causes = "".join(dict.fromkeys(f"\n  {c.object.name}: {c.cause}" for c in found))
    raise InputError(
        f"{contents.command.outputs()[0]} would not do what the plain build does.{causes}\n"
        f"To keep its meaning, {' and '.join(fixes)}, and compile {objects} again."
    )


def check_outlining(contents: Contents) -> None:
    """After an LTO link on the channel, which cannot keep the outliner from placed code."""
    from compiler_rl.binary import checks, elf
    from compiler_rl.binary.checks.image import Image

    output = Path(contents.command.outputs()[0])
    data = output.read_bytes() if output.is_file() else b""
    if not (data.startswith(elf.MAGIC) and OUTLINED.encode() in data):
        return
    image = Image(driver.llvm(contents.command), data)
    for name in sorted(checks.placed(image.file)):
        for function in image.named[name]:
            for callee in image.body(function).callees:
                if callee.names[0].startswith(OUTLINED) and callee.section != function.section:
                    raise InputError(
                        f"{output} has {name} in {function.section.name}, but a part of it was "
                        f"outlined to {callee.section.name}. Give -mno-outline to the compiles and "
                        "the link, or use the plugin, which `compiler-rl setup` makes."
                    )


def _replaced(contents: Contents) -> frozenset[str]:
    rules = contents.rules
    if not rules.allows_duplicates:
        return rules.replaced
    return rules.replaced | rules.duplicated(driver.llvm(contents.command))


def _at_calls(each: Object, replaced: frozenset[str], contents: Contents) -> Iterator[_Conflict]:
    rules, file = contents.rules, _file_for_script(each, contents)
    for caller, callee, inlined in (one for mark in each.marks for one in mark.departures):
        deed = f"the policy {'inlined' if inlined else 'did not inline'} {callee} into {caller}"
        if callee in replaced:
            yield _Conflict(each, f"{deed}, and the link replaces {callee}.", (callee,))
        elif (there := rules.place(file, callee)) != (here := rules.place(file, caller)):
            cause = f"{deed}, and the script puts {callee} in {there} but {caller} in {here}."
            placed = tuple(name for name in (caller, callee) if rules.is_placed(file, name))
            yield _Conflict(each, cause, placed)
        elif here != rules.usual_place:  # It may now need a routine of the compiler's library.
            yield _Conflict(each, f"{deed}, and the script puts {caller} in {here}.", (caller,))


def _by_recipes(each: Object, contents: Contents) -> Iterator[_Conflict]:
    """A recipe can make a function call a routine, or read a table, that is elsewhere."""
    rules, file = contents.rules, _file_for_script(each, contents)
    for name in (name for mark in each.marks for name in mark.recipes):
        if (here := rules.place(file, name)) != rules.usual_place:
            cause = f"the policy gave {name} a recipe, and the script puts it in {here}."
            yield _Conflict(each, cause, (name,))


def _by_outlining(each: Object, contents: Contents) -> Iterator[_Conflict]:
    rules = contents.rules
    if not (each.outlined and rules.rules):
        return
    from compiler_rl.binary.elf import Elf

    file = Elf(each.outlined)
    outlined = {s.section for s in file.symbols if s.name.startswith(OUTLINED)}
    places = {
        index: rules.section_place(each.name, file.sections[index].name) for index in outlined
    }
    relocations = file.relocations()
    for name, function in file.functions().items():
        if not rules.is_placed(each.name, name):
            continue
        here = rules.section_place(each.name, file.sections[function.section].name)
        called = (file.symbols[r.symbol].section for r in relocations.get(function.section, ()))
        if there := next((places[i] for i in called if places.get(i, here) != here), None):
            cause = f"the script puts {name} in {here}, but a part of it was outlined to {there}."
            yield _Conflict(each, cause, ())


def _file_for_script(each: Object, contents: Contents) -> str:
    if not each.is_bitcode:
        return each.name
    thin = link_rules.after_thinlto(each.name, contents.command.outputs()[0])
    return thin if contents.rules.names_file(thin) and link.is_thin(contents.command) else ""


def _functions(each: Object, contents: Contents) -> list[str]:
    """Of an archive, those of all members."""
    path = contents.inputs.files[each.file]
    return sorted(filter(None, bitcode.defined_names(driver.llvm(contents.command), path)))
