"""Following the stack pointer through one function.

Compiled code has one stack depth at each instruction, so each is visited once, along the branches.
Registers are followed as far as they hold a constant or an address on the stack, which is enough
for frame pointers, large frames, realignment and long calls.
"""

import collections
import dataclasses
import enum
import re
from typing import NamedTuple

from compiler_rl.binary.arch import operations
from compiler_rl.binary.arch.operations import SP, Kind, Operation
from compiler_rl.binary.stack.code import Code

_VENEER = re.compile(r"__\w+?Thunk_(.+)|__(.+)_veneer")  # lld's and GNU ld's.
_OUTLINED = "OUTLINED_FUNCTION_"
_MOST_VISITS = 4  # An instruction that is reached ever deeper is in a loop that allocates.
_NEVER_FIRST = (operations.PADDING, operations.STOP, operations.UNDECODED)
# An enum's members are slow to look up, and these are compared for every instruction.
_FORGET, _ADD, _CALL, _MILLICODE = Kind.FORGET, Kind.ADD, Kind.CALL, Kind.MILLICODE
_JUMP, _BRANCH, _RETURN = Kind.JUMP, Kind.BRANCH, Kind.RETURN
_ENDS = (_JUMP, _RETURN, Kind.SWITCH, Kind.STOP)
_CONTROL = (_CALL, _BRANCH, *_ENDS, _MILLICODE, Kind.UNDECODED)


class Cause(enum.StrEnum):
    """Why a depth is not a bound."""

    RECURSION = "recursion"
    INDIRECT_CALL = "indirect call"
    DYNAMIC_FRAME = "alloca or variable-length array"
    OUTSIDE_CALL = "call outside the image"
    UNDECODED = "unknown instruction"


@dataclasses.dataclass
class Frame:
    peak: int = 0  # The most bytes that the function itself uses.
    # By callee's address, the bytes in use at the deepest call. A tail call has freed them.
    calls: dict[int, int] = dataclasses.field(default_factory=dict)
    # Each call by itself, also those that are indirect or leave the image, with the bytes in use.
    sites: list[tuple[int | Cause, int]] = dataclasses.field(default_factory=list)
    causes: set[Cause] = dataclasses.field(default_factory=set)
    constants: set[int] = dataclasses.field(default_factory=set)  # Possible addresses.
    returning: set[int] = dataclasses.field(default_factory=set)  # Taken to leave nothing.
    left: int | None = None  # The bytes still in use when it returns.

    def add_return(self, depth: int) -> None:
        """The shallowest counts, as the others are those of subroutines within the function."""
        self.left = depth if self.left is None else min(depth, self.left)

    def add_call(self, callee: int | Cause, depth: int) -> None:
        self.sites.append((callee, depth))
        if isinstance(callee, Cause):
            self.causes.add(callee)
        else:
            self.calls[callee] = max(depth, self.calls.get(callee, depth))


# What a register holds: one of these, and a number.
# A sum of registers and an element of an array have the array's address, or 0 if it is unknown.
_CONSTANT, _STACK, _SUM, _ELEMENT, _RETURN_ADDRESS = range(5)
_Value = tuple[int, int]


class _State(NamedTuple):
    depth: int
    registers: dict[str, _Value]


class Frames:
    """The frame of each function of an image, found when it is first asked for."""

    def __init__(self, code: Code, pointers: set[int]) -> None:
        """`pointers` are the addresses that the image's data holds."""
        self.code = code
        self.labels = {
            place
            for instruction in set(code.instructions)
            for each in instruction
            if each.kind in (_JUMP, _BRANCH) and not each.source
            for place in code.all_places(each.number)
        }
        inner = (each for each in pointers if each in code.index and each not in code.functions)
        self.with_tables = set(map(code.holder, inner))
        self.outlined = self._named((_OUTLINED,))
        self.millicode = self._named(code.machine.millicode)
        self.switch_helpers = self._named(code.machine.switch_helpers)
        self._pointer_thunks = self._named(code.machine.pointer_thunks)
        self._frames: dict[int, Frame] = {}

    def __getitem__(self, start: int) -> Frame:
        if start not in self._frames:
            self._frames[start] = Frame()  # In case millicode calls itself.
            self._frames[start] = self._through_veneer(start, _Function(self, start).frame())
            frame = self._frames[start]
            if start in self.outlined:  # Only its callers know what its registers hold.
                frame.causes.discard(Cause.DYNAMIC_FRAME)
            elif start in self._pointer_thunks and Cause.INDIRECT_CALL not in frame.causes:
                frame.add_call(Cause.INDIRECT_CALL, 0)
        return self._frames[start]

    def _named(self, prefixes: tuple[str, ...]) -> set[int]:
        return {
            start
            for start, function in (self.code.functions.items() if prefixes else ())
            if start in self.code.index
            if any(name.source.startswith(prefixes) for name in function.names)
        }

    def reached_from(self, roots: list[int]) -> dict[int, Frame]:
        """Code without a symbol of its own is only found by a call to it."""
        found: dict[int, Frame] = {}
        pending = list(roots)
        while pending:
            if (function := pending.pop()) not in found:
                found[function] = self[function]
                pending += found[function].calls
        leaking = {f for f, frame in found.items() if (frame.left or 0) > 0 and not frame.causes}
        for frame in found.values():
            if not frame.returning.isdisjoint(leaking):
                frame.causes.add(Cause.UNDECODED)
        return found

    def is_fragment(self, start: int) -> bool:
        """Whether the compiler or the linker made it, and no function of the source is in it."""
        names = (each.source for each in self.code.names(start))
        prefixes = (_OUTLINED, *self.code.machine.millicode, *self.code.machine.pointer_thunks)
        return all(name.startswith(prefixes) or _VENEER.fullmatch(name) for name in names)

    def left_by(self, start: int) -> int:
        """The bytes that millicode leaves on the stack, wherever it goes on to return."""
        seen, depth = set(), 0
        while (frame := self[start]).left is None and frame.calls and start not in seen:
            seen.add(start)
            start, offset = max(frame.calls.items(), key=lambda call: call[1])
            depth += offset
        return depth + (frame.left or 0)

    def _through_veneer(self, start: int, frame: Frame) -> Frame:
        """Some veneers jump in ways that are not followed, but all are named for their target."""
        if not frame.calls and (match := _VENEER.fullmatch(self.code.names(start)[0].source)):
            for address, function in self.code.functions.items():
                if any(name.symbol == (match[1] or match[2]) for name in function.names):
                    frame.sites = [each for each in frame.sites if each[0] in frame.calls]
                    frame.causes.discard(Cause.INDIRECT_CALL)
                    frame.add_call(address, 0)
        if frame.calls and _VENEER.fullmatch(self.code.names(start)[0].source):
            frame.constants.clear()
        return frame


class _Function:
    """Walks a function from its start, and then from each place that no branch names."""

    def __init__(self, frames: Frames, start: int) -> None:
        self.frames, self.start, self.end = frames, start, frames.code.end(start)
        self.depths: dict[int, int] = {}  # By index of instruction.
        self._frame = Frame()
        self._switches: dict[int, _State] = {}  # By depth.
        self._calls: dict[int, _State] = {}
        self._resumptions: dict[int, _State] = {}  # By index of instruction.
        self._sites: dict[tuple[int, int | Cause], int] = {}
        self._guesses: dict[int, int] = {}
        self._restores = False

    def frame(self) -> Frame:
        code = self.frames.code
        if self.start not in code.index:
            return Frame(causes={Cause.UNDECODED})
        first = code.index[self.start]
        self._keep(_Walk(self, first, _State(code.machine.return_bytes, {})))
        reached = len(self.depths)
        has_size = self.start in code.functions and code.functions[self.start].size
        for index in range(first, code.index_after(first, self.end)):
            if index not in self.depths and code.instructions[index] not in _NEVER_FIRST:
                # The cases of a switch go on from its jump, and landing pads from some call.
                states = _deepest_first(self._switches)
                if states or has_size:
                    self._keep_best(index, states + _deepest_first(self._calls))
        if len(self.depths) == reached:  # A jump that has no cases was no switch.
            self._sites |= {(at, Cause.INDIRECT_CALL): n for at, n in self._guesses.items()}
        for (_, callee), depth in self._sites.items():
            self._frame.add_call(callee, depth)
        return self._frame

    def _keep_best(self, index: int, states: list[_State]) -> None:
        """Of the `states` that the code at `index` may start in, keeps the first that fits."""
        walks = []
        for state in states:
            walks.append(_Walk(self, index, state))
            if walks[-1].fits:
                self._keep(walks[-1])
                return
        if walks:
            self._keep(walks[0])

    def _keep(self, first: "_Walk") -> None:
        walk, frame = first, self._frame
        while True:
            self.depths |= walk.depths
            self._switches |= walk.switches
            self._calls |= walk.calls
            self._resumptions |= walk.resumptions
            frame.peak = max(frame.peak, walk.frame.peak)
            frame.causes |= walk.frame.causes
            frame.constants |= walk.frame.constants
            frame.returning |= walk.frame.returning
            if walk.frame.left is not None:
                frame.add_return(walk.frame.left)
            self._sites |= walk.sites
            self._guesses |= walk.guesses
            self._restores |= walk.restores
            for index in self._resumptions.keys() & self.depths.keys():
                self._check_resumption(index, self._resumptions.pop(index).depth)
            if not self._resumptions:
                return
            index = min(self._resumptions)
            walk = _Walk(self, index, self._resumptions.pop(index))

    def _check_resumption(self, index: int, depth: int) -> None:
        """A call that leaves the stack deeper than a branch to the next instruction does either
        never returns, or follows an `alloca` that the branch goes around."""
        if self._restores and self.frames.code.machine.return_bytes < self.depths[index] < depth:
            self._frame.causes.add(Cause.DYNAMIC_FRAME)


def _deepest_first(states: dict[int, _State]) -> list[_State]:
    return [states[depth] for depth in sorted(states, reverse=True)]


class _Walk:
    """All that can be reached from one instruction and that the function has not yet visited."""

    def __init__(self, function: _Function, index: int, state: _State) -> None:
        self._function, self._code = function, function.frames.code
        self._mask = (1 << (64 if self._code.file.is_wide else 32)) - 1
        self.frame = Frame(peak=state.depth)
        self.depths: dict[int, int] = {}
        # By index of instruction and callee. A second visit is a deeper one.
        self.sites: dict[tuple[int, int | Cause], int] = {}
        self.guesses: dict[int, int] = {}  # The same, of jumps that are taken for switches.
        self.switches: dict[int, _State] = {}
        self.calls: dict[int, _State] = {}
        # A call may never return. If a branch leads to what follows it, the branch knows better.
        self.resumptions: dict[int, _State] = {}
        self.fits = True  # Whether it agrees with the depths that were known, and returns at 0.
        self.restores = False  # Whether it sets the stack pointer from another register.
        self._visits = collections.Counter[int]()
        # Millicode has one path, so what its registers hold survives the jumps to shared tails.
        self._joined = dict if function.start in function.frames.millicode else _on_stack
        self._pending = [(index, state)]
        while self._pending:
            self._run(*self._pending.pop())

    def _run(self, index: int, state: _State) -> None:
        """Runs straight on from `index`, and leaves the targets of branches for later."""
        code, function, depths = self._code, self._function, self.depths
        addresses, instructions, starts = code.addresses, code.instructions, code.functions
        labels, known, first = function.frames.labels, function.depths, index
        self._depth, self._registers = state.depth, self._joined(state.registers)
        self._if: tuple[str, int] | None = None  # The depth under one of Arm's conditions.
        called = False
        while index < len(addresses):
            address = addresses[index]
            if address in starts and address != function.start and index != first:
                if not called:
                    self._tail_call(address, index, self._depth)
                return
            if address in labels:
                if called:
                    self.resumptions[index] = self._state(self._depth)
                    return
                self._registers = self._joined(self._registers)
            if called and address >= function.end and addresses[index - 1] < function.end:
                return
            if (index in depths or index in known) and not self._is_deeper(index):
                return
            depths[index], called = self._depth, False
            for each in instructions[index]:
                kind = each.kind
                if (each.condition or self._if) and self._conditional(each, index):
                    continue
                if kind is _FORGET and each.target != SP:
                    self._registers.pop(each.target, None)
                elif kind not in _CONTROL:
                    self._assign(each, index)
                else:
                    self._transfer(each, index, self._depth)
                    if kind in _ENDS or (kind is _CALL and self._is_switch(each)):
                        return
                    called = kind is _CALL
            index += 1

    def _is_switch(self, call: Operation) -> bool:
        if is_switch := call.number in self._function.frames.switch_helpers and not call.source:
            self.switches[self._depth] = self._state(self._depth)
        return is_switch

    def _is_deeper(self, index: int) -> bool:
        """Whether an instruction that was visited has to be visited again."""
        before = self.depths[index] if index in self.depths else self._function.depths[index]
        self.fits &= self._depth == before
        if self._depth <= before:
            return False
        self._visits[index] += 1
        if self._visits[index] < _MOST_VISITS:
            return True
        self.frame.causes.add(Cause.DYNAMIC_FRAME)
        return False

    def _conditional(self, each: Operation, index: int) -> bool:
        """Keeps `popeq` from changing the path that skips it. False if `each` always runs."""
        depth = self._depth
        if self._if and self._if[0] == each.condition:
            depth = self._if[1]
        elif self._if:
            depth = self._depth = max(depth, self._if[1])
            self._if = None
        if not each.condition:
            return False
        if each.kind in _CONTROL:
            self._transfer(each, index, depth)
            if each.kind in _ENDS:
                self._if = None
        elif each.target == SP:
            skipped, self._depth = self._depth, depth
            self._assign(each, index)
            self._if, self._depth = (each.condition, self._depth), skipped
        else:
            self._assign(each, index)
            self._registers.pop(each.target, None)
        return True

    def _transfer(self, each: Operation, index: int, depth: int) -> None:
        kind, code = each.kind, self._code
        if kind is _RETURN:
            self.frame.add_return(depth - code.machine.return_bytes)
            self.fits &= depth == code.machine.return_bytes
        elif kind is _CALL or kind is _MILLICODE:
            for callee in self._targets(each) or (None,):
                self._call(each, callee, index, depth)
        elif kind is _JUMP or kind is _BRANCH:
            if not (targets := self._targets(each)):
                self._jump_through(each.source, index, depth)
            for target in targets:
                if self._is_own(target):
                    state = _State(depth, dict(self._registers))
                    self._pending.append((code.index[target], state))
                else:
                    self._tail_call(target, index, depth)
        elif kind is Kind.SWITCH:
            self.switches[depth] = self._state(depth)
            if each.source:
                self.guesses[index] = depth
        elif kind is Kind.UNDECODED:
            self.frame.causes.add(Cause.UNDECODED)

    def _call(self, each: Operation, target: int | None, index: int, depth: int) -> None:
        code, function = self._code, self._function
        if depth not in self.calls:
            self.calls[depth] = self._state(depth)
        if target is None:
            self.sites[index, Cause.INDIRECT_CALL] = depth
        elif target not in code.functions and abs(code.index.get(target, -2) - index) <= 1:
            # What lld makes of an undefined symbol. If that is weak, nothing is ever called.
            if code.lacks_symbols:
                self.sites[index, Cause.OUTSIDE_CALL] = depth
        elif function.start < target < function.end and self._is_own(target):
            # Thumb-1's long branch, or a subroutine within a function in assembly.
            self._pending.append((code.index[target], self._state(depth)))
        elif code.is_outside(target):
            self.sites[index, Cause.OUTSIDE_CALL] = depth
        else:
            self.sites[index, target] = depth
            if target in function.frames.outlined:
                self._run_outlined(target)
                return
            if each.kind is _MILLICODE:
                self._move(depth + function.frames.left_by(target))
            else:
                self.frame.returning.add(target)
        self._forget_scratch()

    def _run_outlined(self, start: int) -> None:
        """Outlined code has no branches, and may hold a part of its caller's prologue."""
        code = self._code
        index, end = code.index[start], code.end(start)
        while index < len(code.addresses) and code.addresses[index] < end:
            for each in code.instructions[index]:
                if each.kind is _CALL or each.kind is _JUMP:
                    self._forget_scratch()
                elif each.condition:
                    self._registers.pop(each.target, None)
                elif each.kind not in _CONTROL:
                    self._assign(each, index)
            index += 1

    def _forget_scratch(self) -> None:
        kept = self._code.machine.preserved
        self._registers = {name: value for name, value in self._registers.items() if name in kept}

    def _tail_call(self, target: int, index: int, depth: int) -> None:
        depth -= self._code.machine.return_bytes
        if self._code.is_outside(target):
            self.sites[index, Cause.OUTSIDE_CALL] = depth
        else:
            self.sites[index, target] = depth
            if target in self._function.frames.outlined:
                state = self._depth, dict(self._registers)
                self._run_outlined(target)
                self._depth, self._registers = state

    def _jump_through(self, register: str, index: int, depth: int) -> None:
        """Tells a switch from a tail call through a pointer."""
        function, used = self._function, depth - self._code.machine.return_bytes
        held, table = self._registers.get(register, (None, 0))
        if held == _RETURN_ADDRESS and not used:
            self.frame.add_return(0)
            return
        self.switches[depth] = self._state(depth)
        has_table = function.start in function.frames.with_tables
        if held == _ELEMENT and table:
            first = (self._code.word(table, function.start) or 0) & 0xFFFFFFFF
            has_table = (first - function.start) & 0xFFFFFFFF < function.end - function.start
            has_table &= first != function.start
        if held == _SUM or (has_table and (used > 0 or held == _ELEMENT)):
            self.guesses[index] = used
        else:
            self.sites[index, Cause.INDIRECT_CALL] = used

    def _is_own(self, target: int) -> bool:
        """Whether a jump stays in this function, or enters the middle of another."""
        if target in self._code.functions and target != self._function.start:
            return False
        return not self._code.is_outside(target)

    def _targets(self, each: Operation) -> list[int]:
        """None if a register holds it whose value is not known, and several among overlays."""
        target = each.number
        if each.source:
            held, value = self._registers.get(each.source, (None, 0))
            if held != _CONSTANT:
                return []
            target = self._code.code_address((value + target) & self._mask)
        return self._code.places(target, self._function.start)

    def _assign(self, each: Operation, index: int) -> None:
        value = self._evaluate(each, index)
        if each.target != SP:
            if value:
                self._registers[each.target] = value
            else:
                self._registers.pop(each.target, None)
        elif self._finishes_address(index):
            return
        elif value and value[0] == _STACK:
            self.restores |= each.source != SP
            self._move(-value[1])
        elif value and value[0] == _CONSTANT:
            self._move(0)  # Start-up sets the stack up.
        else:
            self.frame.causes.add(Cause.DYNAMIC_FRAME)

    def _finishes_address(self, index: int) -> bool:
        """Whether this is the second instruction of RISC-V's `la sp, stack_top`."""
        if not (self._code.machine.splits_addresses and index):
            return False
        before = self._code.instructions[index - 1]
        return any(e.target == SP and e.kind in (Kind.SET, Kind.RELATIVE) for e in before)

    def _evaluate(self, each: Operation, index: int) -> _Value | None:
        kind, number = each.kind, each.number
        source = self._read(each.source)
        if kind is _ADD:
            if source and source[0] == _CONSTANT and number:
                return self._address(source[1] + number)
            if source and source[0] in (_SUM, _ELEMENT) and not source[1]:
                return source
            return source and (source[0], source[1] + number)
        if kind is Kind.SET:
            return _CONSTANT, number
        if kind is Kind.ADDRESS:
            return self._address(number)
        if kind is Kind.RELATIVE:
            return _CONSTANT, self._code.addresses[index] + number
        if kind is Kind.LITERAL:
            word = self._code.word(number, self._function.start)
            return None if word is None else self._address(word)
        if kind is Kind.LOAD:
            if source and source[0] == _SUM:
                return _ELEMENT, source[1] and source[1] + number
            return None if each.source else (_ELEMENT, number)
        if kind is Kind.LINK:
            return _RETURN_ADDRESS, 0
        if kind is Kind.SUM:
            return self._sum(source, self._read(each.other), number)
        if not source:
            return None
        if source[0] == _CONSTANT and kind is Kind.HIGH:
            return self._address(source[1] & 0xFFFF | number << 16)
        if source[0] == _CONSTANT and kind is Kind.SHIFT and number >= 0:
            return _CONSTANT, source[1] << number & self._mask
        return self._on_address(each, source[1]) if source[0] == _STACK else None

    def _on_address(self, each: Operation, offset: int) -> _Value | None:
        """The result of `each` on an address on the stack."""
        if each.kind is Kind.TOUCH:
            self.frame.peak = max(self.frame.peak, -offset - each.number)
        elif each.kind is Kind.SHIFT and each.number >= 0:
            return _STACK, offset  # It undoes the shift to the right with which Thumb-1 aligns.
        elif each.kind in (Kind.ALIGN, Kind.SHIFT):
            multiple = each.number if each.kind is Kind.ALIGN else 1 << -each.number
            return _STACK, offset - max(0, multiple - (8 if self._code.file.is_wide else 4))
        return None

    def _sum(self, source: _Value | None, other: _Value | None, sign: int) -> _Value:
        if source and other and source[0] == _STACK and other[0] == _CONSTANT:
            half = self._mask // 2 + 1
            return _STACK, source[1] + sign * ((other[1] + half & self._mask) - half)
        bases = (each[1] for each in (source, other) if each and each[0] == _CONSTANT)
        return _SUM, next(bases, 0) & self._mask

    def _address(self, number: int) -> _Value:
        self.frame.constants.add(number & self._mask)
        return _CONSTANT, number

    def _read(self, register: str) -> _Value | None:
        return (_STACK, -self._depth) if register == SP else self._registers.get(register)

    def _move(self, depth: int) -> None:
        self._depth = depth
        self.frame.peak = max(self.frame.peak, depth)

    def _state(self, depth: int) -> _State:
        return _State(depth, _on_stack(self._registers))


def _on_stack(registers: dict[str, _Value]) -> dict[str, _Value]:
    """What still holds where paths join. A constant may be another on the other path."""
    return {name: value for name, value in registers.items() if value[0] == _STACK}
