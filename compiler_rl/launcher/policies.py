"""The policies that COMPILER_RL_POLICY names, known by their files before NumPy is imported."""

import hashlib
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from compiler_rl.advisors.plugin import features as feature_sets
from compiler_rl.advisors.plugin import steps
from compiler_rl.advisors.request import SKIPS_LINK, WAITS_FOR_LINK, Inliner
from compiler_rl.errors import Error, InputError
from compiler_rl.llvm import options
from compiler_rl.llvm.cc1 import SIZE_LEVELS
from compiler_rl.policy import decisions, objectives, peek, shipped, withdrawn

if TYPE_CHECKING:
    from compiler_rl.policy.interface import Policy
    from compiler_rl.problems.problem import Problem

INLINING = "inlining"
RECIPES = steps.PROBLEM
_SHIPPED_PROBLEMS = (INLINING, RECIPES, "regalloc_eviction", "regalloc_priority")


class Named(NamedTuple):
    name: str
    files: tuple[Path, ...]  # None of them, if only `late` departs from plain clang.
    digest: str  # Of `files`. With `late`, a plus sign and the digest of that follow.
    problem_name: str
    metadata: Mapping[str, Any]
    content: bytes | None = None  # Of a file in our own format, which the plugin can read.
    features: str = feature_sets.LLVM
    text: bytes | None = None  # Of decisions.txt, in which case `content` is its network's.
    sub_model: str | None = None
    late: Callable[[], Mapping[str, object]] | None = None  # As in `Inliner`.

    @property
    def is_native(self) -> bool:
        return bool(self.content or self.text or not self.files)

    @property
    def is_tuned(self) -> bool:
        return "tuned_bytes" in self.metadata

    @property
    def waits_for_link(self) -> bool:
        return self._network_says(WAITS_FOR_LINK)

    @property
    def skips_link(self) -> bool:
        return self._network_says(SKIPS_LINK)

    def _network_says(self, key: str) -> bool:
        """A tuned result has decisions for every stage, whatever network it started from."""
        return bool(self.metadata.get(key)) and not (self.text or self.is_tuned)

    @property
    def is_plain(self) -> bool:
        """Whether it is a result that saves nothing, and so changes no command."""
        return bool(self.metadata.get("plain"))

    def is_for_output(self, path: str) -> bool:
        """A result of `shrink` leaves the build's other targets as they are."""
        return self._lists("outputs", path)

    def is_for_source(self, path: str, output: str) -> bool:
        """Another target may have a source of the same name, or compile the very same file."""
        name = os.path.basename(path)
        if not self._lists("sources", path):
            return False
        if any(_ends_with(output, each) for each in self.metadata.get("other_objects", ())):
            return False
        recorded = [p for p in self.metadata.get("source_paths", ()) if os.path.basename(p) == name]
        return not recorded or any(self._may_be(path, each) for each in recorded)

    def _lists(self, key: str, path: str) -> bool:
        return key not in self.metadata or os.path.basename(path) in self.metadata[key]

    def _may_be(self, source: str, recorded: str) -> bool:
        """The tree may have been moved or copied since `recorded` was tuned."""
        tuned = self.files[0].parent / recorded
        if not tuned.exists() or os.path.realpath(tuned) == os.path.realpath(source):
            return True
        end = [part for part in Path(recorded).parts if part != ".."]
        return len(end) > 1 and _ends_with(source, os.path.join(*end))

    def problem(self) -> "Problem":
        _limit_threads()
        from compiler_rl import problems

        return problems.find(self.problem_name)()

    @property
    def levels(self) -> tuple[str, ...]:
        if objective := self.metadata.get("objective"):
            return objectives.levels(objective)
        return SIZE_LEVELS if self.problem_name == INLINING else self.problem().optimisation_levels

    @property
    def stored_options(self) -> tuple[options.Option, ...]:
        try:
            return options.stored(self.metadata)
        except ValueError as error:
            raise InputError(f"{self.name} is damaged: {error}. Run `tune` again.") from None

    @property
    def options(self) -> tuple[options.Option, ...]:
        return withdrawn.options(self.stored_options)[0]

    def withdrawal(self, *, strict: bool) -> str | None:
        """A note on what is left out of an old result. If `strict`, that is an error."""
        if not (names := withdrawn.names(self.stored_options, self.text or b"")):
            return None
        cause = f"{self.name} uses what was withdrawn as unsafe: {', '.join(names)}."
        if strict:
            raise InputError(f"{cause} {self.how_to_refresh}")
        return f"note: {cause} The build goes on without that. {self.how_to_refresh}"

    @property
    def how_to_refresh(self) -> str:
        folder = self.files[0].parent
        return f"To refresh it, run `compiler-rl shrink --output_path {folder}` on your build."

    def inliner(
        self, exclude: tuple[str, ...], *, strict: bool, skip_hot: bool, output: str | None = None
    ) -> Inliner:
        """`output` is the file that the command links, if any."""
        name = os.path.basename(output) if output and "outputs" in self.metadata else None

        def settings() -> Mapping[str, object]:
            assert self.text
            stored = decisions.decode(self.text, self.files[0])
            return stored._replace(recipes=withdrawn.recipes(stored.recipes)[0]).as_settings(name)

        def load() -> "Policy":
            import dataclasses

            policy: Any = self.load()
            return dataclasses.replace(policy, output=name) if self.text else policy

        return Inliner(
            load if self.files else None,
            self.content,
            settings if self.text else None,
            # Flags that an earlier release made from the same file must not be found again.
            " ".join([self.digest, str(name), *withdrawn.names((), self.text or b"")]),
            needs_names=bool(self.text),
            needs_plugin=bool(self.metadata.get("needs_plugin"))
            or self.features != feature_sets.LLVM,
            metadata=self.metadata,
            name=self.name,
            exclude=(*exclude, *self.metadata.get("guarded", ())),
            placed=tuple(self.metadata.get("placed", ())),
            mark=self.digest,
            strict=strict,
            skip_hot=skip_hot,
            waits_for_link=self.waits_for_link,
            skips_link=self.skips_link,
            late=self.late,
        )

    def load(self) -> "Policy":
        policy = _load(self.name)
        # A cache would file the object under the old digest.
        now = _digest(list(map(peek.read_bounded, self.files)), self.sub_model)
        if not self.digest.startswith(now):
            raise Error(f"The policy {self.name} changed during this compile. Build again.")
        return policy


def names(setting: str) -> list[str]:
    # A folder may have a colon in its name.
    given = [setting] if os.path.exists(setting) else (setting or shipped.PRETRAINED).split(":")
    return [name for name in given if name not in ("", "default")]


def named(setting: str) -> list[Named]:
    """At most one policy per problem. That for recipes becomes a part of that for inlining."""
    found: dict[str, Named] = {}
    for name in names(setting):
        parts = shipped.SIZE_PARTS if name == shipped.PRETRAINED_SIZE else (name,)
        for policy in (_identify(part)._replace(name=name) for part in parts):
            if (other := found.setdefault(policy.problem_name, policy)) is not policy:
                raise InputError(
                    f"COMPILER_RL_POLICY names two policies for {policy.problem_name}, "
                    f"{other.name} and {name}. Keep one."
                )
    if recipes := found.pop(RECIPES, None):
        found[INLINING] = _with_recipes(found.get(INLINING), recipes)
    return list(found.values())


def _with_recipes(inlining: Named | None, recipes: Named) -> Named:
    if inlining and inlining.is_tuned:
        raise InputError(
            f"{inlining.name} is a tuned result, which was checked with recipes of its own. "
            f"Leave out {recipes.name}."
        )
    more = shipped.SIZE_SETTINGS if recipes.name == shipped.PRETRAINED_SIZE else {}

    def late() -> Mapping[str, object]:
        from compiler_rl.advisors.plugin import policy

        return {**policy.as_chooser(recipes.content or b"", recipes.name), **more}

    inlining = inlining or Named(recipes.name, (), "", INLINING, recipes.metadata)
    digest = _digest([recipes.digest.encode(), ascii(more).encode()])
    return inlining._replace(digest=f"{inlining.digest}+{digest}", late=late)


def _ends_with(path: str, end: str) -> bool:
    return os.path.abspath(path).endswith("/" + end.lstrip("/"))


def _identify(name: str) -> Named:
    path, sub_model = peek.sub_model(shipped.path(name))
    if not path.exists():
        where = "" if path.is_absolute() else f" (the compiler runs in {os.getcwd()})"
        raise InputError(
            f"There is no policy at {path}{where}. Set COMPILER_RL_POLICY to an absolute path, "
            "`pretrained` or `default`."
        )
    if (path / decisions.FILE_NAME).exists():
        path /= decisions.FILE_NAME
    if path.name == decisions.FILE_NAME and not sub_model:
        return _identify_text(name, path)
    if (path / peek.FILE_NAME).exists():
        path /= peek.FILE_NAME
    files = tuple(sorted(filter(Path.is_file, path.iterdir()))) if path.is_dir() else (path,)
    contents = list(map(peek.read_bounded, files))
    digest = _digest(contents, sub_model)
    if not path.is_dir() and (meta := peek.description(contents[0])):
        content = contents[0]
        if sub_model or "models" in meta:
            content = _one_model(name)
            meta = peek.description(content) or meta
        problem, metadata = _built_as(str(meta.get("problem", INLINING))), meta["metadata"]
        read = feature_sets.smallest_set_with(peek.feature_names(meta))
        return Named(name, files, digest, problem, metadata, content, read, sub_model=sub_model)
    policy = _load(name)  # Another format, or damage. The real reader knows which, and says so.
    problem = _built_as(policy.problem)
    return Named(name, files, digest, problem, policy.metadata, sub_model=sub_model)


def _built_as(problem: str) -> str:
    """A user's problem that advises the inliner gets inlining's routes, and with them its guard."""
    if problem in _SHIPPED_PROBLEMS:
        return problem
    _limit_threads()
    from compiler_rl import problems

    if issubclass(found := problems.find(problem), problems.find(RECIPES)):
        return RECIPES
    return INLINING if found.advisor == problems.find(INLINING).advisor else problem


def _one_model(name: str) -> bytes:
    """The file of the model that `name` chooses."""
    _limit_threads()
    from compiler_rl.policy import file, locate

    policy = locate.load_network(name)
    if policy.models:
        choices = " or ".join(f"{name}@{each}" for each in policy.models)
        raise InputError(f"{name} holds several models. Set COMPILER_RL_POLICY to {choices}.")
    return file.encode(policy)


def _identify_text(name: str, path: Path) -> Named:
    text = peek.read_bounded(path)
    settings = decisions.settings(text, path)
    if not (network := decisions.network_path(settings, path)):
        return Named(name, (path,), _digest([text]), INLINING, settings, text=text)
    start = _identify(str(network))
    return start._replace(
        name=name,
        files=(path, network),
        digest=_digest([text, start.content or b""]),
        metadata={**start.metadata, **settings},
        text=text,
    )


def _load(name: str) -> "Policy":
    _limit_threads()
    from compiler_rl.policy import locate

    policy = locate.load(name)
    assert policy
    return policy


def _limit_threads() -> None:
    """The build has a job for every core, so BLAS's threads would only spin beside them."""
    for variable in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ[variable] = "1"


def _digest(contents: list[bytes], sub_model: str | None = None) -> str:
    contents = [*contents, os.fsencode(sub_model)] if sub_model else contents
    return hashlib.sha256(b"".join(hashlib.sha256(each).digest() for each in contents)).hexdigest()
