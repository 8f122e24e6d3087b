"""The functions that a program's links give a meaning to, which no compile can see."""

import glob
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from compiler_rl.binary import checks
from compiler_rl.corpus.corpus import LINK, Corpus
from compiler_rl.llvm import link_rules
from compiler_rl.llvm.link import Input
from compiler_rl.llvm.link_rules import LinkRules
from compiler_rl.llvm.symbols import source_name
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.search.build import Linked
from compiler_rl.search.settings import Protection
from compiler_rl.search.trial import Compiled
from compiler_rl.storage import scratch


def of(
    corpora: Sequence[Corpus],
    targets: Sequence[Linked],
    modules: Sequence[Mapping[str, Compiled]],
    toolchain: Toolchain,
) -> Protection:
    """`targets` and each one's `modules` are those of the plain build."""
    guarded, placed = set[str](), set[str]()
    for corpus, target, compiled in zip(corpora, targets, modules, strict=True):
        names = {module: _functions(each) for module, each in compiled.items()}
        ours = set[str]().union(*names.values())
        placed |= ours & checks.placed(target.image.file)
        if not (corpus.link and target.is_users):
            continue
        with scratch.directory() as folder:
            corpus.link.stage(toolchain, corpus.load(LINK)[1], folder / "link")
            rules = link_rules.read(corpus.link.arguments, folder / "link")
            guarded |= ours & (rules.replaced | rules.duplicated(toolchain))
            for each in corpus.link.inputs:
                if each.module and each.module in compiled:
                    files = list(_names(each, rules, corpus.link.root(folder / "link")))
                    if compiled[each.module].passed_on:  # The script sees what LTO makes of it.
                        is_thin = corpus.link.lto == "thin"
                        files = [link_rules.after_thinlto(n) if is_thin else "" for n in files]
                    pairs = itertools.product(files, names[each.module])
                    placed |= {name for file, name in pairs if rules.is_placed(file, name)}
    return Protection(*(tuple(sorted(map(glob.escape, each))) for each in (guarded, placed)))


def _functions(module: Compiled) -> set[str]:
    """Also those that the plain build inlines everywhere, as a search may bring them back."""
    callees = (site.callee for sites in module.sites.values() for site in sites)
    return set(map(source_name, {*module.emits, *module.passed_on, *module.sites, *callees}))


def _names(linked: Input, rules: LinkRules, root: Path) -> Iterator[str]:
    """What a linker script calls an input that has been staged below `root`."""
    for name, path in rules.files.items():
        if path.samefile(root / linked.path):
            yield name if linked.member is None else f"{name}({linked.member})"
