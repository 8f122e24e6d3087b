"""An object's functions, under the names that the inliner knows them by."""

from collections.abc import Container
from typing import NamedTuple

from compiler_rl.llvm.elf import Elf

_SYMTAB, _RELA, _REL = 2, 4, 9
_ALLOC, _EXECUTE = 2, 4
_FUNC, _GLOBAL = 2, 1
_OWN_TABLES = (".eh_frame", ".ARM.exidx", ".gcc_except_table", ".rodata.")


class Emitted(NamedTuple):
    size: int
    mergeable: bool
    exported: bool = False
    in_table: bool = False  # Of pointers, so inlining every call would not remove it.


class Object(Elf):
    def emitted(self, known: Container[str]) -> dict[str, Emitted]:
        """`functions()`, where a name in `known` takes the place of its aliases."""
        table = next((each for each in self.sections if each.type == _SYMTAB), None)
        if table is None:
            return {}
        symbols = self._symbols(table)
        strings = self.sections[table.link].offset
        in_tables = {symbols[index].section for index in self._referenced_from_data()}
        aliases: dict[tuple[int, int], list[tuple[str, int]]] = {}
        for symbol in symbols:
            if symbol.info & 0xF == _FUNC and symbol.section:
                entry = (self._string(strings + symbol.name_offset), symbol.info >> 4)
                aliases.setdefault((symbol.section, symbol.value), []).append(entry)
        functions, emitted = self.functions(), {}
        for (section, _), names in aliases.items():
            if function := functions.get(names[0][0]):
                name = next((name for name, _ in names if name in known), names[0][0])
                alone = self.sections[section].name != ".text"
                exported = _GLOBAL in dict(names).values()
                emitted[name] = Emitted(*function, exported, alone and section in in_tables)
        return emitted

    def _referenced_from_data(self) -> set[int]:
        """The symbols that vtables and other tables of pointers refer to."""
        layouts = {_RELA: ("8xQ8x", "4xI4x"), _REL: ("8xQ", "4xI")}
        indices = set()
        for section in self.sections:
            if section.type in layouts:
                target = self.sections[section.info]
                is_data = target.flags & (_ALLOC | _EXECUTE) == _ALLOC
                is_vtable = "._ZTV" in target.name
                if is_vtable or (is_data and not target.name.startswith(_OWN_TABLES)):
                    rows = self._rows(*layouts[section.type], section.offset, section.size)
                    indices |= {info >> (32 if self._wide else 8) for (info,) in rows}
        return indices
