"""What a learned model expects of the moves that the search has not tried yet."""

import dataclasses
from collections.abc import Mapping, Sequence

from compiler_rl.credit.program import Flip, Sites


@dataclasses.dataclass
class Guesses:
    # By caller, callee and answer: the bytes that trying it is expected to save, and whether those
    # count on the callee's going or coming back.
    promises: dict[tuple[str, str, bool], tuple[float, bool]] = dataclasses.field(
        default_factory=dict
    )

    def add(self, modules: Mapping[str, Sites]) -> None:
        """From a build by a network that scores regret. A link overrules its compiles."""
        for sites in modules.values():
            for caller, own in sites.items():
                for site in reversed(own):
                    if site.regrets:
                        for answer in (False, True):
                            promise = round(site.regrets[not answer], 2)
                            self.promises[caller, site.callee, answer] = promise, site.frees

    def saving(self, flips: Sequence[Flip], *, is_whole: bool) -> float | None:
        """None if the model has not seen such a move. `is_whole` if a callee comes or goes."""
        known = ((flip, self.promises.get(flip[:3])) for flip in flips)
        savings = [
            each[0] if is_whole else each[0] * flip.copies
            for flip, each in known
            if each and each[1] == is_whole
        ]
        return (max if is_whole else sum)(savings) if savings else None
