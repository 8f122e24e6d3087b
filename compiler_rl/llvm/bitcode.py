"""What kind of LTO a bitcode file was compiled for."""

import os
import re
from typing import NamedTuple

from compiler_rl.errors import ToolError
from compiler_rl.llvm import process


class Summary(NamedTuple):
    is_thin: bool
    functions: int
    functions_for_size: int  # Those compiled with -Os or -Oz.


def summarise(clang: str, bitcode: bytes) -> Summary:
    command = [clang, "-cc1", "-emit-llvm", "-disable-llvm-passes", "-w", "-x", "ir", "-o", "-"]
    try:
        text = os.fsencode(process.run(command, stdin=bitcode, timeout=600).stdout)
    except ToolError as error:
        if "single module" not in error.stderr:
            raise
        return Summary(True, 0, 0)  # Only ThinLTO splits a module, for -fsplit-lto-unit.
    for_size = set(re.findall(rb"\nattributes (#\d+) = \{[^\n]* optsize ", text))
    groups = re.findall(rb"\ndefine [^\n]*\)[^\n#]*(#\d+)", text)
    return Summary(
        is_thin=b'!"ThinLTO", i32 0' not in text and b'!"EnableSplitLTOUnit"' in text,
        functions=len(groups),
        functions_for_size=sum(group in for_size for group in groups),
    )
