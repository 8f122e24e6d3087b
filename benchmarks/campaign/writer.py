"""Writing random code that is valid and deterministic, in the common subset of C and C++.

All arithmetic is unsigned, expressions have no side effects, and every loop is short. Templates may
have these holes, of which the last three need the variables `x` and `y`:

    @   the number of this member of a family
    $A  attributes of a function, or none
    $K  a constant
    $E  an expression
    $S  a few statements
    $P  accesses to a port, too many for the heuristic to inline
"""

import itertools
import random
import re
from collections.abc import Iterable

_ATTRIBUTES = ("noinline", "cold", "hot", "used", "minsize", "aligned(8)")
_GLOBALS = ("g0", "g1", "g2", "g3")
# Only constants that may have any value end in `u`.
_CHANGEABLE = re.compile(r"\b(\d+u|g\d)\b")
_SEPARATOR = "\0"


class Writer:
    def __init__(self, chance: random.Random) -> None:
        self.chance = chance
        self.callees: list[str] = []  # Of the type `Function`, and declared in the header.
        self._header = ['#include "harness.h"']
        self.source_names = ("main", "other")
        self._units: tuple[list[str], list[str]] = ([], [])
        self._tests: list[str] = []
        self._numbers = itertools.count()

    def family(
        self, label: str, code: str, test: str, *, header: str = "", elsewhere: str = ""
    ) -> list[int]:
        """Adds a few equal or nearly equal copies of these templates, and returns their numbers.

        `code` goes into one source, with a function that shows the value of `test` for each copy.
        `elsewhere` goes into the other source.
        """
        numbers = [next(self._numbers) for _ in range(self.chance.randint(2, 4))]
        text = self.filled(_SEPARATOR.join((header, code, elsewhere)))
        copies = [self.varied(text).replace("@", str(n)).split(_SEPARATOR) for n in numbers]
        header, code, elsewhere = map("\n".join, zip(*copies, strict=True))
        tests = (test.replace("@", str(number)) for number in numbers)
        self.add(label, code, tests, header=header, elsewhere=elsewhere)
        return numbers

    def add(
        self, label: str, code: str, tests: Iterable[str], *, header: str = "", elsewhere: str = ""
    ) -> None:
        """As `family`, for code that is used as it is."""
        name = f"test_{label}{next(self._numbers)}"
        shown = "".join(f'  show("{label}", {self.filled(test)});\n' for test in tests)
        inputs = self.filled("u32 x = input($K), y = input($K);")
        here, there = self.chance.sample(self._units, 2)
        self._header += [header, f"void {name}(void);"]
        here += [code, f"void {name}(void) {{\n  {inputs}\n{shown}}}"]
        there.append(elsewhere)
        self._tests.append(name)

    def files(self, suffix: str) -> dict[str, str]:
        state = "g0 + g1 * 3 + g2 * 5 + g3 * 7 + port + records[g0 % 4].word[g1 % 6]"
        first, second = self._units
        first = [
            *first,
            "volatile u32 port;\nu32 g0, g1 = 1, g2 = 2, g3 = 3;\nstruct Record records[4];",
            "int main(void) {",
            *(f'  {name}();\n  show("state", {state});' for name in self._tests),
            "}",
        ]
        files = {"shared.h": self._header}
        for name, parts in zip(self.source_names, (first, second), strict=True):
            files[name + suffix] = ['#include "shared.h"', *parts]
        return {name: "\n".join(filter(None, parts)) + "\n" for name, parts in files.items()}

    def filled(self, template: str) -> str:
        makers = {
            "A": self._attributes,
            "K": self._constant,
            "E": self._expression,
            "S": self._statements,
            "P": self._port_work,
        }
        return re.sub(r"\$([AKESP])", lambda hole: makers[hole[1]](), template)

    def varied(self, text: str) -> str:
        """`text` as it is, or with one constant or variable changed."""
        places = list(_CHANGEABLE.finditer(text))
        if not places or self.chance.random() < 0.6:
            return text
        old = self.chance.choice(places)
        new = self.chance.choice(_GLOBALS) if old[0] in _GLOBALS else self._constant()
        return text[: old.start()] + new + text[old.end() :]

    def _attributes(self) -> str:
        is_plain = self.chance.random() < 0.6
        return "" if is_plain else f"__attribute__(({self.chance.choice(_ATTRIBUTES)}))"

    def _constant(self) -> str:
        return f"{self.chance.getrandbits(self.chance.choice((2, 4, 8, 12, 32)))}u"

    def _expression(self, depth: int = 2) -> str:
        choice = self.chance.choice
        if not depth or self.chance.random() < 0.2:
            fields = ("records[x % 4].word[y % 6]", "(u32)records[y % 4].half")
            return choice(("x", "y", "x", "y", self._constant(), choice((*_GLOBALS, *fields))))
        a, b = self._expression(depth - 1), self._expression(depth - 1)
        return choice(
            (
                *(f"({a} {operator} {b})" for operator in "++-*^^&|"),
                f"({a} {choice(('<<', '>>'))} {b} % 32)",
                f"({a} {choice('/%')} ({b} | 1))",
                f"({a} < {b} ? {self._expression(0)} : {self._expression(0)})",
                f"(u32)((u64){a} * {b} >> 29)",
                f"(u32)(signed char){a}",
            )
        )

    def _statements(self, depth: int = 2) -> str:
        return " ".join(self._statement(depth) for _ in range(self.chance.randint(1, 2)))

    def _statement(self, depth: int) -> str:
        choice = self.chance.choice
        if depth and self.chance.random() < 0.45:
            return self._control(depth - 1)
        if self.callees and self.chance.random() < 0.5:
            callee = choice(self.callees)
            callee = choice((callee, callee, callee, f"HIDDEN({callee})"))
            return f"{choice('xy')} += {callee}({self._expression(1)}, {self._expression(0)});"
        template = choice(
            (
                "x += $E;",
                "y ^= $E;",
                f"{choice(_GLOBALS)} += $E;",
                "port = $E;",
                "records[y % 4].word[x % 6] = $E;",
                "records[x % 4].half += y;",
                "records[x % 4] = records[y % 4];",
            )
        )
        return self.filled(template)

    def _control(self, depth: int) -> str:
        """Arms are often alike, which gives the passes that hoist, sink and merge their work."""
        body = self._statements(depth)

        def arm() -> str:
            return self.varied(body) if self.chance.random() < 0.6 else self._statements(0)

        match self.chance.randrange(4):
            case 0:
                i = f"i{depth}"
                loop = f"for (u32 {i} = y % 4; {i}; {i}--)"
                return f"{loop} {{ {body} x += records[{i}].word[1] + {i}; }}"
            case 1:
                values = sorted(self.chance.sample(range(self.chance.choice((5, 12))), 4))
                cases = (f"case {v}: {arm()} {self.chance.choice(('break;', ''))}" for v in values)
                return f"switch (x % {values[-1] + 2}) {{ {' '.join(cases)} }}"
        both = self.chance.choice(("", " && x % 3", " || y % 5 == 1"))
        condition = f"{self._expression(1)} < {self._expression(0)}{both}"
        return f"if ({condition}) {{ {body} }} else {{ {arm()} }}"

    def _port_work(self) -> str:
        steps = ("port += x;", "port ^= y;", "x += port * 5;", "y ^= port >> 3;", "port -= $K;")
        return self.filled(" ".join(self.chance.choices(steps, k=10)))
