"""Executed instructions, as the assembly printer's remarks give them."""

from compiler_rl.llvm import executed


def block(function, runs, **counts):
    kinds = "".join(f"  - INST_{kind}: '{count}'\n" for kind, count in counts.items())
    head = f"--- !Analysis\nName: InstructionMix\nFunction: {function}\nHotness: {runs}\n"
    return f"{head}Args:\n{kinds}...\n".encode()


def test_a_function_executes_each_blocks_instructions_as_often_as_it_runs():
    records = block("f", 10, add=2, mov=1) + block("f", 3, ret=1) + block("g", 2, mov=4)
    assert executed.instructions(executed.mixes(records)) == {"f": 33, "g": 8}


def test_fewer_moves_are_a_saving_but_fewer_runs_of_everything_are_drift():
    default = block("f", 100, add=2, cmp=1, mov=4) + block("g", 100, add=2, cmp=1, mov=4)
    other = block("f", 100, add=2, cmp=1, mov=1) + block("g", 97, add=2, cmp=1, mov=4)
    assert executed.drifted(executed.mixes(default), executed.mixes(other)) == {"g"}
