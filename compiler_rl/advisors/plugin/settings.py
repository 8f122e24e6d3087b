"""Giving the plugin its settings.

lld cannot pass options to a plugin, and flags cannot carry an environment. So the plugin reads the
JSON file beside the name that it was loaded by, and each use of it gets a name of its own.
`-fpass-plugin=DIR/advisor.so` reads `DIR/advisor.json`, which has these keys:

version         1. With no other key, the heuristic decides.
policy          The path of a policy as JSON, which policy.py makes.
seed            Makes the network sample. A module's random numbers depend only on the seed and its
                own functions.
table           Decisions by name, which come before `policy`:
  decisions       [caller, callee, "01-0", scope], with a character for each call in turn. The scope
                  is empty, a stage, or a stage and a source.
  by_callee       By callee, the answer at its other calls.
  counts          By stage and source, the number of answers that a module is expected to take.
  premises        [stage, callee, uses, instructions, stack bytes]. The heuristic decides instead if
                  the callee has outgrown them; see Premises.cpp.
merges          By function, or "*" for the others, how far it may differ from those that an LTO
                link merges it with.
recipes         The steps of each function's recipe.
chooser         A network as policy.py makes it, which gives each other function its recipe.
trial_bytes     At a full-LTO link, the chooser makes a round of trials for each time that the
                program's code fits into this.
surveys         A folder for the features of the functions that a chooser would be asked about.
outline         Has the outliner run on x86-64 too. It takes effect only with recipes or a chooser.
exemption       `functions` are patterns, and each that matches gets `steps` ahead of its recipe.
snapshots       A folder for the optimised modules. If it has them, the optimiser does not run.
strip_debug     Drops debug information first, which makes an experiment quicker.
features        "ir", "trial" or "code": what is recorded and asked with, besides LLVM's features.
waits_for_link  Leaves a compile for full LTO to the heuristic.
skips_link      Leaves an LTO link to the heuristic.
skip_hot        Leaves the calls in a profile's hot functions to the heuristic.
options         Ignored. It makes the tuned options a part of the digest.
ask             Asks another process over the FIFOs NAME.out and NAME.in, as the channel does. If
                NAME.in is an ordinary file, the answers are read from it, eight bytes each.
exclude         Shell patterns of functions that the guard protects.
placed          Like `exclude`, and nothing is outlined from these functions.
mark            Gives each compile's object a mark with this text; see advisors/marks.py.
strict          Makes it an error if tuned decisions do not cover a module.
name            What that error calls the policy.
records         The folder for the records; see records.py.
defaults        Adds the heuristic's answer to every record, and each callee's premise.
"""

import json
import os
from pathlib import Path
from typing import Any

from compiler_rl.advisors.plugin.compiled import Plugin
from compiler_rl.storage import files

LIBRARY_NAME = "advisor.so"
SETTINGS_NAME = "advisor.json"
_VERSION = 1


def attach(plugin: Plugin, folder: Path, **settings: Any) -> Path:
    """Returns the path to give to `-fpass-plugin=` or `--load-pass-plugin=`.

    A setting that is None is left out. Paths in settings may be relative to `folder`.
    """
    given = {key: value for key, value in settings.items() if value is not None}
    text = json.dumps({"version": _VERSION, **given}, default=os.fspath)
    files.write_bytes(folder / SETTINGS_NAME, text.encode(), durable=False)
    link = folder / LIBRARY_NAME
    partial = files.partial_name(link)
    partial.symlink_to(plugin.path)
    partial.replace(link)
    return link
