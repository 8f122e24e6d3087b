"""A session's inlining through the plugin."""

import contextlib
import json
from collections.abc import Sequence
from pathlib import Path

from compiler_rl.advisors.answers import Answers
from compiler_rl.advisors.channel.fifo import INLINER, Channel, Query
from compiler_rl.advisors.plugin import loading, records
from compiler_rl.advisors.plugin.compiled import Plugin
from compiler_rl.advisors.records import Stream
from compiler_rl.advisors.request import Flags, Inliner, Work


class PluginInlining:
    def __init__(
        self, inliner: Inliner, plugin: Plugin, work: Work, folder: Path, alias: str
    ) -> None:
        self.answers = Answers(inliner, work.subject)
        # A policy that the plugin cannot run, such as MLGO's or a Python class, is asked by FIFO.
        self.asks = bool(inliner.load and not inliner.is_native)
        self.inliner, self._plugin, self._folder, self._alias = inliner, plugin, folder, alias

    def prepare(self, cleanup: contextlib.ExitStack) -> Flags:
        chosen: dict[str, object] = {"ask": INLINER.name} if self.asks else {}
        if self.inliner.record:
            (self._folder / "records").mkdir()
            chosen |= {"records": "records", "defaults": self.inliner.explain}
        library = loading.attach(self._plugin, self._folder, self.inliner, **chosen)
        return loading.flags(f"{self._alias}/{library.name}")

    def reply(self, query: Query, channel: Channel) -> float:
        caller, callee, default = json.loads(query.context)
        return self.answers.wish(query, (caller, callee), default=default)

    def streams(self, remark_files: Sequence[Path]) -> list[Stream]:
        return records.read(self._folder / "records") if self.inliner.record else []
