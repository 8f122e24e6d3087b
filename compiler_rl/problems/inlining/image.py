"""The linked program that a set of objects makes."""

from collections.abc import Mapping

from compiler_rl.corpus.corpus import Corpus
from compiler_rl.errors import Error
from compiler_rl.llvm.link import link_objects
from compiler_rl.llvm.symbols import source_name
from compiler_rl.problems.episode import Play, Rollout
from compiler_rl.problems.inlining import rollout
from compiler_rl.problems.runner import Runner
from compiler_rl.storage import scratch


def link(corpus: Corpus, objects: Mapping[str, bytes], play: Play, collector: Runner) -> Rollout:
    """Links `objects`, given by module. Raises `Error` if that fails.

    In a corpus's own link, the other modules are at their default and `play` decides the LTO stage.
    """
    if corpus.link:
        if not corpus.link.lto:  # Nothing to decide, so the result may come from the cache.
            play = Play(record=False, keep_object=play.keep_object)
        result = collector.link(corpus, objects, play)
        if result.failure:
            raise Error(f"The link of {corpus.name} failed: {result.failure.splitlines()[0]}")
        return result.rollouts[0]
    with scratch.directory() as folder:
        listed = [folder / f"{number}.o" for number in range(len(objects))]
        for path, code in zip(listed, objects.values(), strict=True):
            path.write_bytes(code)
        measured = rollout.measure_image(link_objects(collector.toolchain, listed, folder / "a"))
        code = (folder / "a").read_bytes()
    return Rollout(
        measurement=measured, cost=measured.object_bytes, object=code if play.keep_object else None
    )


def kept_functions(corpus: Corpus, collector: Runner) -> frozenset[str] | None:
    """The functions whose code is in the default program, or None if the link drops nothing."""
    if not (corpus.link and corpus.link.is_users):
        return None
    measured = link(corpus, {}, Play(), collector).measurement
    # LTO may inline every call of a function that the program needs.
    sites = measured.credit.sites if measured.credit else ()
    names = measured.symbols.union(*sites)
    return names | {source_name(name) for name in names}
