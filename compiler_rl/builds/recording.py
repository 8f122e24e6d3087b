"""Recording the compiles and links of any build command, with Bear.

Bear 3 writes one event a line, as JSON. `rid` ties the two events of a process together:

    {"rid": "7", "started": {"execution": {"arguments": [...], "working_dir": "/src", ...}}}
    {"rid": "7", "terminated": {"status": "0"}}
"""

import json
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from compiler_rl.builds import build_tool, invocation
from compiler_rl.builds.invocation import Invocation
from compiler_rl.errors import InputError, ToolError
from compiler_rl.llvm import process
from compiler_rl.storage import scratch

_INSTALL = "Install Bear 3.1, on Debian or Ubuntu with `sudo apt-get install bear`."


def record(command: Sequence[str], folder: Path) -> list[Invocation]:
    """Runs `command`, and returns the last compile or link of each file that it leaves."""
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
        build_tool.build(command, folder, recorder)
        try:
            with events.open(errors="surrogateescape", encoding="utf-8") as lines:
                found = _outermost(lines)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"What {bear} recorded cannot be read ({error}). {_INSTALL}") from None
    return [each for each in found if all(output.is_file() for output in each.outputs)]


def _outermost(lines: Iterable[str]) -> list[Invocation]:
    """The launcher, ccache and the driver each start a command for the output that they were given.

    The first of those is the user's. Bear's parent IDs do not tell, as `exec` breaks the chain.
    """
    running: dict[str, Invocation] = {}
    finished: dict[tuple[Path, ...], Invocation] = {}
    for event in map(json.loads, lines):
        if "started" in event:
            run = event["started"]["execution"]
            words = [run["executable"], *run.get("arguments", [])[1:]]
            path = run.get("environment", {}).get("PATH")
            found = invocation.of_words(words, Path(run["working_dir"]), path)
            is_work = found and (found.compiles or found.links)
            if found and is_work and all(found.outputs != o.outputs for o in running.values()):
                running[event["rid"]] = found
        elif "terminated" in event:
            ended = running.pop(event["rid"], None)
            if ended and not int(event["terminated"].get("status", 0)):
                finished[ended.outputs] = ended
    # A parallel build starts them in any order.
    return [finished[outputs] for outputs in sorted(finished)]
