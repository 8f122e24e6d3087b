"""Finding arithmetic on masks in a module's printed IR. The plugin's Masks.h says why.

This follows booleans as Masks.cpp does, but takes all memory with one type and alias tag to be one
place. A function's text is only searched once a boolean has reached it.
"""

import collections
import enum
import re
from collections.abc import Iterator
from typing import NamedTuple

_NAME = rb'@("[^"]*"|[\w.$-]+)'
_LOCAL = rb"%[\w.$-]+"
_OPERAND = re.compile(_LOCAL + rb"(?=[,)]| ]| to |$)")
_FUNCTION = re.compile(rb"\ndefine ([^@\n]*)" + _NAME + rb"(\([^\n]*)")
_CALL = re.compile(rb"(?:call|invoke) [^@%\n]*" + _NAME + rb"\(")
_INSTRUCTION = re.compile(rb" *(?:(" + _LOCAL + rb") = )?(?:(?:must|no)?tail )?(\w+) (.*)")
_SOURCE = re.compile(
    rb" = (?:(?P<mask>sext i1 |ashr (?:exact )?i(?:8 \S+ 7|16 \S+ 15|32 \S+ 31|64 \S+ 63)\b"
    rb"|(?:select|phi) [^\n]*[ ,](?:-1|255|65535)\b[^\n]*[ ,]0\b"
    rb"|(?:select|phi) [^\n]*[ ,]0\b[^\n]*[ ,](?:-1|255|65535)\b)"
    rb"|zext (?:nneg )?i1 |lshr (?:exact )?i\d+ \S+ (?:7|15|31|63)\b|and i\d+ (?:1,|\S+ 1\b)"
    rb"|select i1 \S+ i\d\d+ [01], i\d+ [01]\b)"
)
_LOAD = re.compile(rb"(" + _LOCAL + rb") = load (i\d+),([^\n]*)")
_INTEGER_RESULT = re.compile(
    rb"(" + _LOCAL + rb") = (?:tail )?(?:call|invoke) [^@%\n]*\bi(?!1\b)\d"
)
_MAKES_MASK = re.compile(rb"sub [^,]* 0,.*|sub [^,]*, 1\b.*|add [^,]*, -1\b.*|add [^,]* -1,.*")
_FLIPS = re.compile(rb"sub [^,]* 1,.*|add [^,]*, 1\b.*")
_KEEPS = {b"and", b"or", b"xor", b"zext", b"sext", b"trunc", b"freeze", b"phi", b"select"}
_KEEPS |= {b"bitcast", b"insertvalue", b"extractvalue", b"insertelement", b"shufflevector"}
_SHIFTS = {b"shl", b"lshr", b"ashr"}


class _Form(enum.Enum):
    FOREIGN = enum.auto()  # From code that is out of sight.
    BIT = enum.auto()
    MASK = enum.auto()


class _Value(NamedTuple):
    function: bytes  # Empty for memory.
    name: bytes
    form: _Form


class _Function(NamedTuple):
    is_local: bool
    signature: bytes
    body: bytes


def functions(module: bytes, *, before_link: bool) -> set[bytes]:
    """Those that apply a mask, or pass on what becomes one, as the IR spells their names.

    `before_link` says that either end of a boolean's way may be in another module.
    """
    return _Flow(module, before_link).solve()


class _Flow:
    def __init__(self, module: bytes, before_link: bool) -> None:
        self._before_link = before_link
        self._functions = {
            each[2]: _Function(
                b"internal " in each[1] or b"private " in each[1],
                each[3],
                module[each.end() : module.find(b"\n}\n", each.end()) + 1],
            )
            for each in _FUNCTION.finditer(module)
        }
        self._results = collections.defaultdict[bytes, list[tuple[bytes, bytes]]](list)
        self._loads = collections.defaultdict[bytes, list[tuple[bytes, bytes]]](list)
        self._uses: dict[bytes, dict[bytes, list[bytes]]] = {}
        self._sinks: list[_Value] = []
        self._found: set[bytes] = set()

    def solve(self) -> set[bytes]:
        """Follows the sources forward, and then the sinks back to them."""
        waiting = [value for name in self._functions for value in self._read(name)]
        earlier: dict[_Value, list[_Value]] = {value: [] for value in waiting}
        while waiting:
            value = waiting.pop()
            for later in self._follow(value):
                if later not in earlier:
                    waiting.append(later)
                earlier.setdefault(later, []).append(value)
        while self._sinks:
            value = self._sinks.pop()
            for each in earlier.pop(value, ()):
                self._sinks.append(each)
                if each.function != value.function:
                    self._found |= {each.function, value.function}
        return self._found - {b""}

    def _read(self, name: bytes) -> Iterator[_Value]:
        """Notes the loads and calls of a function, and gives its sources."""
        is_local, signature, body = self._functions[name]
        for source in _SOURCE.finditer(body):
            value = body[body.rfind(b" ", 0, source.start()) + 1 : source.start()]
            yield _Value(name, value, _Form.MASK if source["mask"] else _Form.BIT)
        for value, kind, rest in _LOAD.findall(body):
            if b"!range" not in rest:  # That is a `bool`, of which LLVM knows as much anyway.
                self._loads[_memory(kind, rest)].append((name, value))
        for result in _INTEGER_RESULT.finditer(body):
            if call := _CALL.search(body, result.start(), body.find(b"\n", result.end())):
                self._results[call[1]].append((name, result[1]))
                if self._before_link and call[1] not in self._functions:
                    yield _Value(name, result[1], _Form.FOREIGN)
        if self._before_link and not is_local:
            for parameter in _arguments(signature):
                if re.match(rb"i(?!1\b)\d", parameter):
                    yield _Value(name, parameter.split()[-1], _Form.FOREIGN)

    def _follow(self, value: _Value) -> Iterator[_Value]:
        function, name, form = value
        if not function:
            yield from (_Value(*load, form) for load in self._loads[name])
            return
        if function not in self._uses:
            self._uses[function] = _index_uses(self._functions[function].body)
        for line in self._uses[function][name]:
            if not (parts := _INSTRUCTION.match(line)):
                continue
            result, operation, operands = parts.groups()
            if _applies_mask(operation, operands, form):
                self._sinks.append(value)
                self._found |= {function} if form is _Form.MASK else set()
            if operation == b"store":
                if form is not _Form.FOREIGN and operands.startswith(b"i"):
                    yield _Value(b"", _memory(operands.split()[0], operands), form)
            elif operation == b"ret":
                yield from (_Value(*each, form) for each in self._results[function])
                if not self._functions[function].is_local:
                    self._leave_module(value)
            elif call := _CALL.search(line):
                yield from self._pass(value, call[1], line[call.end() - 1 :])
            elif result and (after := _form_after(operation, operands, form)):
                yield _Value(function, result, after)

    def _pass(self, value: _Value, callee: bytes, arguments: bytes) -> Iterator[_Value]:
        if callee in self._functions:
            parameters = _arguments(self._functions[callee].signature)
            for passed, parameter in zip(_arguments(arguments), parameters, strict=False):
                if passed.endswith(b" " + value.name):
                    yield _Value(callee, parameter.split()[-1], value.form)
        elif not callee.startswith(b"llvm."):
            self._leave_module(value)

    def _leave_module(self, value: _Value) -> None:
        if self._before_link and value.form is not _Form.FOREIGN:
            self._sinks.append(value)


def _applies_mask(operation: bytes, operands: bytes, form: _Form) -> bool:
    is_variable = operands.count(b"%") > 1
    if operation == b"mul":
        return is_variable or form is not _Form.FOREIGN
    if form is _Form.MASK:
        return operation in (b"and", b"or")
    return operation == b"and" and is_variable


def _form_after(operation: bytes, operands: bytes, form: _Form) -> _Form | None:
    text = b"%s %s" % (operation, operands)
    if _MAKES_MASK.fullmatch(text):
        return _Form.MASK
    keeps = operation in _KEEPS or (operation in _SHIFTS and form is _Form.MASK)
    return form if (keeps or _FLIPS.fullmatch(text)) and not re.search(rb" to i1\b", text) else None


def _memory(kind: bytes, operands: bytes) -> bytes:
    tag = re.search(rb"!tbaa !\d+", operands)
    return kind + (tag[0] if tag else b"")


def _index_uses(body: bytes) -> dict[bytes, list[bytes]]:
    """By each value, the lines that use it."""
    uses = collections.defaultdict[bytes, list[bytes]](list)
    for line in body.splitlines():
        for name in _OPERAND.findall(line):
            uses[name].append(line)
    return uses


def _arguments(text: bytes) -> list[bytes]:
    """What stands between the commas in the parentheses that open `text`."""
    found, depth, start = [], 0, 1
    for sign in re.finditer(rb'"[^"]*"|[][(){}<>,]', text):
        depth += (sign[0] in b"([{<") - (sign[0] in b")]}>")
        if depth == 0 or (depth == 1 and sign[0] == b","):
            found.append(text[start : sign.start()].strip())
            start = sign.end()
        if depth == 0:
            break
    return [each for each in found if each]
