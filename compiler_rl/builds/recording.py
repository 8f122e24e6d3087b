"""Recording the compiles and links of any build command, with Bear.

Bear writes one event a line, as JSON. In Bear 3, `rid` ties the two events of a process together:

    {"rid": "7", "started": {"execution": {"arguments": [...], "working_dir": "/src", ...}}}
    {"rid": "7", "terminated": {"status": "0"}}

Bear 4 has only the start, as {"pid": 7, "execution": {...}}.
"""

import dataclasses
import json
import os
import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from compiler_rl.builds import archives, build_tool, invocation
from compiler_rl.builds.invocation import Invocation
from compiler_rl.errors import InputError, ToolError
from compiler_rl.llvm import process
from compiler_rl.storage import scratch

_INSTALL = "Install Bear 3.1 or 4, on Debian or Ubuntu with `sudo apt-get install bear`."


class Recording(NamedTuple):
    steps: list[Invocation]  # The last compile or link of each file.
    archives: list[Path]
    failure: InputError | None  # If the command failed. Its links are then there, failed or not.


def record(command: Sequence[str], folder: Path) -> Recording:
    if not command:
        raise InputError("There is no build command. Give one after `--`, such as `make -B`.")
    if not shutil.which(command[0]):
        raise InputError(f"There is no program {command[0]}. Correct the command after `--`.")
    if not (bear := shutil.which("bear")):
        raise InputError(f"Recording a build command needs bear, which is not on PATH. {_INSTALL}")
    with scratch.directory() as temporary:
        events = temporary / "events.json"
        recorder = [bear, "intercept", "--output", str(events), "--"]
        try:
            process.run([bear, "intercept", "--help"], timeout=60)
        except ToolError as error:
            raise InputError(f"{bear} cannot record ({error.cause}). {_INSTALL}") from None
        failure = build_tool.build(command, folder, recorder)
        try:
            with events.open(errors="surrogateescape", encoding="utf-8") as lines:
                return _outermost(map(json.loads, lines), failure)
        except (OSError, ValueError, KeyError, TypeError) as error:
            unreadable = InputError(f"What {bear} recorded cannot be read ({error}). {_INSTALL}")
            raise failure or unreadable from None


def _outermost(events: Iterable[Mapping[str, Any]], failure: InputError | None) -> Recording:
    """The launcher, ccache and the driver each start a command for the output that they were given.

    The first of those is the user's. Bear's parent IDs do not tell, as `exec` breaks the chain.
    """
    running: dict[str, Invocation] = {}
    finished: dict[tuple[Path, ...], Invocation] = {}
    starters: dict[tuple[Path, ...], str] = {}  # For Bear 4, the program that came first.
    made = set[Path]()
    for event in events:
        if "terminated" in event:
            ended = running.pop(event["rid"], None)
            if ended and (not int(event["terminated"].get("status", 0)) or ended.links):
                finished[ended.outputs] = ended
        elif run := event.get("started", event).get("execution"):
            made.update(archives.made_by(run.get("arguments", []), Path(run["working_dir"])))
            if not (found := _work(run)):
                continue
            if "started" not in event:
                if starters.setdefault(found.outputs, run["executable"]) == run["executable"]:
                    finished[found.outputs] = found
            elif all(found.outputs != other.outputs for other in running.values()):
                running[event["rid"]] = found
    # A parallel build starts them in any order.
    steps = [finished[outputs] for outputs in sorted(finished)]
    return Recording(steps, sorted(filter(Path.is_file, made)), failure)


def _work(run: Mapping[str, Any]) -> Invocation | None:
    if "COLLECT_GCC" in run.get("environment", {}):  # GCC starts itself again for its LTO.
        return None
    typed, *arguments = run.get("arguments") or [run["executable"]]
    path = run.get("environment", {}).get("PATH")
    found = invocation.of_words([run["executable"], *arguments], Path(run["working_dir"]), path)
    if not (found and (found.compiles or found.links)):
        return None
    name = os.path.basename(found.words[0])
    return dataclasses.replace(found, is_from_path=name in (typed, *arguments[:1]))
