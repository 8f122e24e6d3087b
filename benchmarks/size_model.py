"""Fits the plugin's size model to the bytes of each function in the plain builds.

    python benchmarks/size_model.py [--install]

It prints each processor's error on the held-out programs, beside that of the one estimate that
`ir_callee_bytes` has for all processors. The prices are fitted on the train programs alone.
"""

import argparse
import re

import numpy as np
import pretrain

from compiler_rl.advisors.plugin import library
from compiler_rl.corpus.corpus import LINK
from compiler_rl.llvm import toolchain
from compiler_rl.problems.episode import Workspace
from compiler_rl.problems.recipes import backend
from compiler_rl.programs import executable
from compiler_rl.storage import files, scratch

TARGETS = ("x86-64", "cortex-m4", "aarch64", "riscv32")  # In the order of the table's columns.
TABLE = library.SOURCE / "SizeModel.def"
USUAL_PRICE, PULL = 3, 0.2  # The price of a rare part is pulled towards the usual one.
ROW = re.compile(r"PART\((\w+),.*")


def functions(names: list[str], target: str, features: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """The `features` and the bytes of each function. Twins count as the one that the link keeps."""
    clang, rows, sizes = toolchain.find(), [], []
    for each in (executable.named(name, clang) for name in names):
        if each.target == target:
            module, paths = each.corpus(1).load(LINK)
            with scratch.directory() as folder:
                workspace = Workspace(clang, paths, folder, library.build(clang))
                survey = backend.survey(module, workspace, 600)
            columns = list(map(survey.features.index, features))
            for members, row in survey.groups.values():
                if len(members) == 1:
                    rows.append([row[column] for column in columns])
                    sizes.append(survey.plain.sizes[members[0]])
    return np.array(rows, float), np.array(sizes)


def fitted(counts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Least squares. A part whose price comes out negative is left out of the next fit."""
    prices = np.ones(counts.shape[1])
    counts = np.vstack([counts, PULL * np.diag(prices)])
    sizes = np.append(sizes, PULL * USUAL_PRICE * prices)
    while True:
        priced, prices = prices > 0, np.zeros_like(prices)
        prices[priced] = np.linalg.lstsq(counts[:, priced], sizes)[0]
        if prices.min() >= 0:
            return prices


def error(estimates: np.ndarray, sizes: np.ndarray) -> str:
    return f"{np.median(abs(estimates - sizes) / sizes):.1%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--install", action="store_true", help="rewrite the plugin's table")
    options = parser.parse_args()
    text = TABLE.read_text()
    parts = ROW.findall(text)
    features, prices = ["bytes", *(f"part_{name}" for name in parts)], []
    for target in TARGETS:
        rows, sizes = functions(pretrain.LINKS, target, features)
        # The error grows with the size, and inlining is mostly about small functions.
        weights = (rows[:, 0] + 20) ** -0.75
        prices.append(fitted(rows[:, 1:] * weights[:, None], sizes * weights))
        held_out, truth = functions(pretrain.HELD_OUT_LINKS, target, features)
        print(
            f"{target}: fitted on {len(sizes)} functions. The median error on {len(truth)} more is "
            f"{error(held_out[:, 1:] @ prices[-1], truth)}, against {error(held_out[:, 0], truth)}."
        )
    by_part = dict(zip(parts, (100 * np.array(prices).T).round().astype(int).tolist(), strict=True))
    if options.install:
        written = ROW.sub(lambda row: f"PART({row[1]}, {str(by_part[row[1]])[1:-1]})", text)
        files.write_text(TABLE, written)


if __name__ == "__main__":
    main()
