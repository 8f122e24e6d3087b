"""The linked program that a set of objects makes."""

import dataclasses
import hashlib
from collections.abc import Mapping
from typing import TYPE_CHECKING

from compiler_rl.collect import task
from compiler_rl.corpus.corpus import LINK, Corpus
from compiler_rl.errors import Error
from compiler_rl.llvm.definitions import source_name
from compiler_rl.llvm.link import link_objects
from compiler_rl.problems.episode import Play, Rollout
from compiler_rl.problems.inlining import rollout
from compiler_rl.storage import scratch

if TYPE_CHECKING:
    from compiler_rl.collect.collector import Collector


def link(
    corpus: Corpus, objects: Mapping[str, bytes], play: Play, collector: "Collector"
) -> Rollout:
    """Links `objects`, given by module. Raises `Error` if that fails.

    In a corpus's own link, the other modules are at their default and `play` decides the LTO stage.
    """
    with scratch.directory() as folder:
        digests = {name: hashlib.sha256(code).hexdigest() for name, code in objects.items()}
        for name, code in objects.items():
            (folder / digests[name]).write_bytes(code)
        if not corpus.link:
            listed = [folder / digest for digest in digests.values()]
            measured = rollout.measure_image(
                link_objects(collector.toolchain, listed, folder / "a")
            )
            code = (folder / "a").read_bytes()
            return Rollout(
                measurement=measured,
                cost=measured.object_bytes,
                object=code if play.keep_object else None,
            )
        module, paths = corpus.load(LINK)
        module = dataclasses.replace(module, link=corpus.link.with_objects(digests))
        paths |= {digest: folder / digest for digest in digests.values() if digest not in paths}
        if not corpus.link.lto:  # Nothing to decide, so the result may come from the cache.
            play = Play(record=False, keep_object=play.keep_object)
        name = f"{corpus.name}/{LINK}"
        work = task.Task(name, collector.problem, module, (play,), collector.timeout)
        result = collector.executor.submit(task.run, work, paths).result()
    if result.failure:
        raise Error(f"The link of {corpus.name} failed: {result.failure.splitlines()[0]}")
    return result.rollouts[0]


def kept_functions(corpus: Corpus, collector: "Collector") -> frozenset[str] | None:
    """The functions whose code is in the default program, or None if the link drops nothing."""
    if not (corpus.link and corpus.link.is_users):
        return None
    measured = link(corpus, {}, Play(), collector).measurement
    # LTO may inline every call of a function that the program needs.
    sites = measured.credit.sites if measured.credit else ()
    names = measured.symbols.union(*sites)
    return names | {source_name(name) for name in names}
