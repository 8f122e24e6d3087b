"""Limits on an image's flash, its RAM and the growth of its flash."""

import dataclasses
import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from compiler_rl.errors import InputError

_AMOUNT = re.compile(r"(-?(?:0x[0-9a-f]+|\d+(?:\.\d+)?)) ?(%|[km]|[km]i?b|b|)", re.IGNORECASE)
_UNITS = {"k": 1 << 10, "m": 1 << 20}

Sizes = Mapping[str, int | str] | Sequence[str]


class Footprint(NamedTuple):
    flash: int
    ram: int


class Amount(NamedTuple):
    number: Fraction
    is_percentage: bool = False

    def of(self, whole: int) -> int:
        """In bytes."""
        return math.floor(self.number * whole / 100 if self.is_percentage else self.number)


@dataclasses.dataclass(frozen=True)
class Budget:
    max_flash: int | None = None
    max_ram: int | None = None
    max_growth: Amount | None = None

    @classmethod
    def parse(cls, max_flash: str | None, max_ram: str | None, max_growth: str | None) -> "Budget":
        """From the values of the flags of the same names."""
        return cls(
            None if max_flash is None else size("max_flash", max_flash),
            None if max_ram is None else size("max_ram", max_ram),
            None if max_growth is None else growth("max_growth", max_growth),
        )

    def __bool__(self) -> bool:
        return self != Budget()

    def excesses(self, old: Footprint, new: Footprint) -> list[str]:
        """A sentence for each limit that `new` is past."""
        allowed = self.max_growth.of(old.flash) if self.max_growth else None
        return [
            excess(what, found, flag, limit)
            for what, found, flag, limit in (
                ("Flash is", new.flash, "max_flash", self.max_flash),
                ("RAM is", new.ram, "max_ram", self.max_ram),
                ("Flash grew by", new.flash - old.flash, "max_growth", allowed),
            )
            if limit is not None and found > limit
        ]


def excess(what: str, found: int, flag: str, limit: int) -> str:
    return f"{what} {_bytes(found)}, which is {_bytes(found - limit)} over --{flag} ({limit:,})."


def named_sizes(flag: str, given: Sizes) -> dict[str, int]:
    """`given` has sizes by name, or texts of the form NAME=SIZE."""
    given = [given] if isinstance(given, str) else given
    pairs = given.items() if isinstance(given, Mapping) else (e.rpartition("=")[::2] for e in given)
    found = {name.strip(): size(flag, str(text)) for name, text in pairs}
    if "" in found:
        raise InputError(f"--{flag} takes a name and a size, as in NAME=4K.")
    return found


def check_regions(limits: Iterable[str], known: Collection[str]) -> None:
    for name in (each for each in limits if each not in known):
        raise InputError(
            f"--max_region names {name}, but the regions of the linker script are: "
            f"{', '.join(sorted(known)) or 'none'}."
        )


def size(flag: str, text: str) -> int:
    amount = _amount(text)
    if not amount or amount.is_percentage or amount.number < 0:
        raise InputError(f"--{flag}={text} is not a size. Give bytes, as in 65536, 64K or 1.5M.")
    return amount.of(0)


def growth(flag: str, text: str) -> Amount:
    if not (amount := _amount(text)):
        raise InputError(f"--{flag}={text} is not a size or a share. Give 512, 2K or 0.5%.")
    return amount


def _amount(text: str) -> Amount | None:
    if not (match := _AMOUNT.fullmatch(text.strip())):
        return None
    digits, unit = match[1].lower(), match[2][:1].lower()
    number = Fraction(int(digits, 16)) if "x" in digits else Fraction(digits)
    return Amount(number * _UNITS.get(unit, 1), unit == "%")


def _bytes(count: int) -> str:
    return "1 byte" if count == 1 else f"{count:,} bytes"
