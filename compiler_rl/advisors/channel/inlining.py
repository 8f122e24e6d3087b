"""A session's inlining over the channel, where names and the heuristic's answer take extra work."""

import contextlib
import dataclasses
import os
import struct
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from compiler_rl.advisors import route
from compiler_rl.advisors.answers import Answers
from compiler_rl.advisors.channel import marking, probe, twin
from compiler_rl.advisors.channel.fifo import INCLUDE_DEFAULT, INLINER, Channel, Query
from compiler_rl.advisors.channel.guard import Guard
from compiler_rl.advisors.channel.protection import Protection
from compiler_rl.advisors.marks import Departure
from compiler_rl.advisors.records import Decision, Stream
from compiler_rl.advisors.request import Flags, Inliner, Work
from compiler_rl.errors import Error
from compiler_rl.llvm import cc1, ir2vec, remarks
from compiler_rl.llvm.options import mllvm
from compiler_rl.llvm.remarks import CallSite
from compiler_rl.llvm.wire import Header
from compiler_rl.policy import decisions
from compiler_rl.storage import cache

# The runs in which this process has found nothing to protect. They are not searched again.
_unprotected: set[int] = set()
_SITES = "sites.yaml"


@dataclasses.dataclass
class _Module:
    header: Header
    triple: str
    scope: str  # Its stage and its source, if the policy goes by names.
    protection: Protection
    observations: list[bytes] = dataclasses.field(default_factory=list)
    # By the number of the query in the whole run, as some queries are not the policy's to answer.
    decisions: dict[int, Decision] = dataclasses.field(default_factory=dict)
    fallbacks: int = 0
    sites: list[marking.Site] = dataclasses.field(default_factory=list)  # Those with names.


class ChannelInlining:
    asks = True

    def __init__(
        self,
        inliner: Inliner,
        vocabulary: ir2vec.Vocabulary | None,
        work: Work,
        folder: Path,
        alias: str,
    ) -> None:
        self.answers = Answers(inliner, work.subject)
        self._inliner, self._vocabulary = inliner, vocabulary
        self._work, self._folder, self._alias = work, folder, alias
        self._exclude = (*inliner.exclude, *inliner.placed)
        self._key = work.identity and hash((work.identity, self._exclude, inliner.skip_hot))
        self._guard: Guard | None = None
        self._names_itself = False  # Whether the compile prints each site's names before it asks.
        self._defaults: Iterator[bool] | None = None  # Learned from an earlier run.
        self._modules: dict[int, _Module] = {}
        self._queries = 0
        # A link has its own rules among the exclusions, and needs no mark.
        self._marks = bool(inliner.mark and inliner.load and not work.lto)
        self._marks_by_remarks = False  # They name the sites more cheaply than a twin does.

    def prepare(self, cleanup: contextlib.ExitStack) -> Flags:
        options, flags = list(INLINER.options(self._alias)), []
        if self._vocabulary:
            self._vocabulary.write(self._folder)
            options += ir2vec.options(self._alias)
        if not self._inliner.load:
            if probe.reports_default(self._work.toolchain()):
                options.append(INCLUDE_DEFAULT)
            else:  # The answer would take a feature's place, so it comes from a run of its own.
                self._defaults = iter(self._learn_defaults())
            if self._inliner.record and self._key not in _unprotected:
                self._guard = cleanup.enter_context(self._new_guard(only_lists=True))
        elif self._marks:
            wants_twin = self._inliner.needs_names or self._inliner.record
            if not wants_twin and marking.can_use_remarks(self._work.command(Flags())):
                self._marks_by_remarks = True
                flags = marking.remark_flags(f"{self._alias}/{_SITES}")
            self._guard = cleanup.enter_context(self._new_guard(not self._marks_by_remarks))
        elif self._inliner.needs_names and self._can_name_itself():
            self._names_itself, flags = True, twin.naming_flags()
        elif self._inliner.needs_names or self._key not in _unprotected:
            self._guard = cleanup.enter_context(self._new_guard(self._inliner.needs_names))
        if self._guard:
            options += self._guard.options(self._alias)
        full_lto = self._work.full_lto_flags() if self._work.lto == "full" else ()
        return Flags([*mllvm(*options), *flags], [*mllvm(*options), *full_lto])

    def reply(self, query: Query, channel: Channel) -> float:
        guard, number = self._guard, self._queries
        self._queries += 1
        if query.stream not in self._modules:
            if guard:
                guard.enter_module(query.stream)
            header = probe.without_default(query.header)
            scope = self._scope(query.stream) if self._inliner.needs_names else ""
            triple, protection = (guard.triple, guard.protection) if guard else ("", Protection())
            self._modules[query.stream] = _Module(header, triple, scope, protection)
            if self._marks_by_remarks:  # The next source's compile would write over the file.
                (self._folder / _SITES).rename(self._folder / f"{query.stream}-{_SITES}")
        module, site, default = self._modules[query.stream], None, None
        if not self._inliner.load:
            answer = wish = default = self._default(query)
        else:
            if guard:
                site = guard.site(query)
                if not guard.is_for_policy():
                    return guard.permit(True)
            elif self._names_itself:
                site = twin.last_site(channel.take_stderr())
            wish = self.answers.wish(query, site, module.scope)
            if self._inliner.explain:
                default = self.answers.unlisted(query)
            answer = guard.permit(wish) if guard else wish
            module.fallbacks = self.answers.fallbacks()
            if site and self._marks:
                module.sites.append(marking.Site(*site, answer, _value(query, marking.COST)))
        if self._inliner.record:
            module.observations.append(query.observation[: module.header.observation_bytes])
            caller, callee = site or ("", "")
            unnamed = self._inliner.needs_names and site is None
            module.decisions[number] = Decision(
                caller, callee, wish, answer, default, answer, unnamed
            )
        return answer

    def streams(self, remark_files: Sequence[Path]) -> list[Stream]:
        if self._key and self._guard and not self._guard.found_protected:
            _unprotected.add(self._key)
        sites: list[CallSite] = []
        if self._inliner.record:
            sites = [site for each in remark_files for site in remarks.call_sites(each)]
        # A forced inlining has a remark and no query. Then remarks cannot be matched to queries.
        matched = len(sites) == self._queries
        return [
            Stream(
                module.header,
                b"".join(module.observations),
                [
                    _completed(each, sites[number] if matched else None, module.protection)
                    for number, each in module.decisions.items()
                ],
                triple=module.triple,
                fallbacks=module.fallbacks,
                source=module.scope.partition(" ")[2],
            )
            for module in self._modules.values()
        ]

    def mark(self, sources: Mapping[Path, str], *, from_cache: bool) -> bool:
        """See `Session.mark`."""
        if not (self._marks and self._inliner.mark):
            return True
        command, rules = self._work.command(Flags()), ascii(self._exclude)
        for stream, (path, source) in enumerate(sources.items()):
            made: list[Departure] | None = None if from_cache else []
            if module := self._modules.get(stream):
                made = marking.departures(self._sites(stream), module.protection, command)
            if not marking.add(path, self._inliner.mark, source, made, rules):
                return False
        return True

    def _sites(self, stream: int) -> list[marking.Site]:
        if not self._marks_by_remarks:
            return self._modules[stream].sites
        if sites := list(marking.sites_in(self._folder / f"{stream}-{_SITES}")):
            return sites
        raise Error(
            f"The compile of {self._work.subject} did not report what it inlined, so the link "
            "could not check that. Remove flags that filter remarks, or run `compiler-rl setup`."
        )

    def _scope(self, stream: int) -> str:
        job = self._work.job(stream)
        is_back_end = cc1.is_thinlto_back_end(job.command)
        source = self._guard.source if self._guard else cc1.value_of(job.command, "-main-file-name")
        return f"{decisions.LINK if job.is_link or is_back_end else decisions.COMPILE} {source}"

    def _default(self, query: Query) -> bool:
        if self._defaults is None:
            return _feature(query, probe.DEFAULT_FEATURE)
        return next(self._defaults, False)

    def _learn_defaults(self) -> list[bool]:
        answers = []
        with self._rehearsal(INCLUDE_DEFAULT) as channel:
            for query in channel:
                answers.append(_feature(query, probe.OVERWRITTEN_FEATURE))
                query.answer(answers[-1])
        return answers

    def _can_name_itself(self) -> bool:
        """With nothing to protect, a compile can name its own sites and spare the second run."""
        work = self._work
        if work.lto or not self._key or not probe.reports_default(work.toolchain()):
            return False
        if self._key not in _unprotected:
            with self._new_guard() as guard, self._rehearsal(*guard.options()) as channel:
                if query := next(iter(channel), None):
                    guard.enter_module(query.stream)
            if guard.found_protected:
                return False
            _unprotected.add(self._key)
        return True

    @contextlib.contextmanager
    def _rehearsal(self, *options: str) -> Iterator[Channel]:
        """A run ahead of the real one, whose output is thrown away."""
        job = self._work.job(0)
        with Channel([INLINER], self._folder) as channel:
            flags = [*job.advisor_flags, *mllvm(*options, *channel.options()), "-o", os.devnull]
            channel.start([*job.command, *flags], timeout=job.timeout, cwd=job.directory)
            yield channel

    def _new_guard(self, always_name: bool = False, *, only_lists: bool = False) -> Guard:
        work = self._work

        def default_decisions(job: twin.Job) -> list[CallSite]:
            if not work.identity:
                return twin.default_decisions(job)
            key = ("default decisions", work.toolchain().identity, work.identity)
            return cache.cached(key, lambda: twin.default_decisions(job))

        return Guard(
            self._folder,
            work.job,
            exclude=self._exclude,
            demangler=lambda: work.toolchain().tool("llvm-cxxfilt"),
            lto=work.lto,
            always_name=always_name,
            only_lists=only_lists,
            skip_hot=self._inliner.skip_hot,
            every_function=route.is_from_first_release(self._inliner.metadata),
            default_decisions=default_decisions,
        )


def _completed(decision: Decision, site: CallSite | None, protection: Protection) -> Decision:
    decision = decision._replace(**site._asdict()) if site else decision
    is_named = bool(decision.callee)
    return decision._replace(protected=is_named and protection.covers(*decision[:2]))


def _feature(query: Query, name: str) -> bool:
    return bool(_value(query, name))


def _value(query: Query, name: str) -> int:
    return int(struct.unpack_from("q", query.observation, query.header.offsets[name])[0])
