"""The flash and the RAM that each section of a linked image takes.

ELF does not record a linker script's regions, so they are told apart by the distance between them.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

_REGION_DISTANCE = 1 << 16
# A script's `. = ALIGN(n)` leaves no trace but the gap. A longer gap leads to a fixed address,
# and is free for the code before it to grow into.
_LARGEST_UNSTATED_ALIGNMENT = 256


class Extent(NamedTuple):
    """A section that has a place in memory."""

    address: int
    load_address: int | None  # None if the image stores nothing for it.
    size: int
    alignment: int
    is_writable: bool
    is_code: bool

    @property
    def is_copied(self) -> bool:
        return self.load_address not in (None, self.address)


class Use(NamedTuple):
    """The bytes that a section adds, with the padding that follows it."""

    flash: int
    ram: int
    shared: int = 0  # How many of its first bytes in RAM were counted for another overlay.


def hosted(extent: Extent) -> Use:
    """Where a loader maps the pages, and before the link, addresses say nothing of size."""
    is_stored = extent.load_address is not None
    return Use(extent.size * is_stored, extent.size * (extent.is_writable or not is_stored))


def bare_metal(extents: Sequence[Extent]) -> list[Use]:
    read_only = _in_read_only_regions(extents)
    flash, ram = {}, {}
    for number, each in enumerate(extents):
        if each.load_address is not None:
            flash[number] = each._replace(address=each.load_address)
        elif number in read_only:
            flash[number] = each  # Reserved, as for settings that the program writes.
        if number not in read_only and (each.is_writable or each.load_address != each.address):
            ram[number] = each
    stored, running = _spans(flash), _spans(ram)
    return [
        Use(stored.get(number, (0, 0))[0], *running.get(number, (0, 0)))
        for number in range(len(extents))
    ]


def _in_read_only_regions(extents: Sequence[Extent]) -> set[int]:
    """The sections beside code that runs in place, if the variables are elsewhere.

    Their flags mislead: `.init_array` is writable even in flash.
    """
    regions = list(_regions(extents))
    return {
        number
        for region in regions
        if len(regions) > 1
        and any(extents[number].is_code for number in region)
        and not any(_needs_ram(extents[number]) for number in region)
        for number in region
    }


def _needs_ram(extent: Extent) -> bool:
    if extent.load_address is None:
        return extent.is_writable
    return extent.is_copied


def _regions(extents: Sequence[Extent]) -> Iterator[list[int]]:
    region: list[int] = []
    end = 0
    for number, each in sorted(enumerate(extents), key=lambda pair: pair[1].address):
        if region and each.address - end >= _REGION_DISTANCE:
            yield region
            region = []
        region.append(number)
        end = max(end, each.address + each.size)
    yield region


def _spans(extents: dict[int, Extent]) -> dict[int, tuple[int, int]]:
    """The bytes that each adds to those at lower addresses, and the bytes that it shares."""
    spans: dict[int, tuple[int, int]] = {}
    last, end = None, 0
    for number, each in sorted(extents.items(), key=lambda pair: pair[1].address):
        gap = each.address - end
        unstated = min(each.address & -each.address, _LARGEST_UNSTATED_ALIGNMENT)
        if last is not None and 0 < gap < max(each.alignment, unstated):
            spans[last] = spans[last][0] + gap, spans[last][1]
        shared = min(max(-gap, 0), each.size)
        spans[number] = each.size - shared, shared
        if shared < each.size:
            last, end = number, each.address + each.size
    return spans
