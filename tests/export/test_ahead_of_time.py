"""The SavedModel, compiled with the command of LLVM's build and called from C++."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

KINDS = ("categorical", "masked-q-constants", "gaussian-logarithmic")  # One per problem.
TENSORFLOW = Path(importlib.util.find_spec("tensorflow").origin).parent
RUNTIME = TENSORFLOW / "xla_aot_runtime_src"
RUNTIME_SOURCES = (
    "tensorflow/compiler/tf2xla/allocator.cc",
    "tensorflow/compiler/tf2xla/xla_compiled_cpu_function.cc",
    "xla/backends/cpu/runtime/dot_lib_f32.cc",
    "xla/backends/cpu/runtime/rng_state_lib.cc",
    "xla/executable_run_options.cc",
)


@pytest.fixture(scope="module")
def driver(tmp_path_factory, exported, clang):
    folder = tmp_path_factory.mktemp("aot")
    triple = subprocess.check_output([clang.clang, "-dumpmachine"], text=True).strip()
    tool = shutil.which("saved_model_cli", path=Path(sys.executable).parent)
    names = [f"Model{index}" for index in range(len(KINDS))]
    for kind, name in zip(KINDS, names, strict=True):
        command = [
            tool, "aot_compile_cpu", "--multithreading", "false", "--dir", exported(kind).folder,
            "--tag_set", "serve", "--signature_def_key", "action", "--target_triple", triple,
            "--output_prefix", folder / name, "--cpp_class", f"llvm::{name}",
        ]  # fmt: skip
        # Without the flags of conftest.py, as LLVM's build runs it.
        subprocess.run(command, check=True, env={**os.environ, "XLA_FLAGS": ""})
    (folder / "Models.h").write_text("".join(f'#include "{name}.h"\n' for name in names))
    command = [
        clang.clang, "--driver-mode=g++", "-std=c++17", "-w", "-DNDEBUG",
        "-I", folder, "-I", TENSORFLOW / "include",
        f"-DMODELS={','.join(f'llvm::{name}' for name in names)}",
        Path(__file__).parent / "aot_driver.cpp", *(RUNTIME / each for each in RUNTIME_SOURCES),
        *folder.glob("*.o"), TENSORFLOW / "libtensorflow_framework.so.2",
        f"-Wl,-rpath,{TENSORFLOW}", f"--ld-path={clang.tool('ld.lld')}", "-o", folder / "driver",
    ]  # fmt: skip
    subprocess.run(command, check=True)
    return folder / "driver"


@pytest.mark.parametrize("kind", KINDS)
def test_compiled_code_decides_like_numpy(driver, exported, observed, kind):
    case = exported(kind)
    action, (specs, _) = case.policy.action, observed[case.policy.problem]
    rows = np.concatenate([case.observations, case.extreme_observations()])
    command = [driver, action.name, str(action.dtype.itemsize)]
    command += [word for spec in specs for word in (spec.name, str(spec.nbytes))]

    found = np.frombuffer(subprocess.check_output(command, input=rows.tobytes()), action.dtype)

    case.assert_same_decisions(found, rows)
