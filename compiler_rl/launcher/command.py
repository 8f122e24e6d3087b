"""What a command line asks of clang, judged without starting it."""

import os
import shutil

from compiler_rl.llvm import response, wrappers

WRAPPERS = wrappers.CACHES

_WITH_VALUE = frozenset(
    {
        "-o", "--output", "-x", "--language", "-I", "-D", "-U", "-L", "-l", "-B", "-F", "-T", "-u",
        "-e", "-z", "-G", "-MF", "-MT", "-MQ", "-MJ", "-include", "--include", "-include-pch",
        "-imacros", "-isystem", "-iquote", "-idirafter", "-iprefix", "-iwithprefix",
        "-iwithprefixbefore", "-iwithsysroot", "-isysroot", "-iframework", "-ivfsoverlay", "-imsvc",
        "-cxx-isystem", "-stdlib++-isystem", "--sysroot", "-target", "-arch", "-mllvm", "-Xclang",
        "-Xlinker", "-Xassembler", "-Xpreprocessor", "-Xanalyzer", "-Xarch_host", "-Xarch_device",
        "-Xcuda-ptxas", "-framework", "-install_name", "-rpath", "--param", "-resource-dir",
        "--serialize-diagnostics", "-serialize-diagnostics", "-dependency-file", "-dumpdir",
        "-working-directory", "--config", "-ccc-gcc-name", "-mthread-model", "-meabi",
    }
)  # fmt: skip
_NO_CODE = frozenset(
    {
        "-E", "--preprocess", "-M", "-MM", "-fsyntax-only", "-fdriver-only", "--precompile",
        "--analyze", "-emit-ast", "-extract-api", "-###", "-cc1", "-cc1as", "--version", "-help",
        "--help", "--help-hidden", "-dumpversion", "-dumpmachine", "/E", "/EP", "/P", "/Zs",
    }
)  # fmt: skip
_SOURCE_SUFFIXES = frozenset(
    {
        ".c", ".i", ".cc", ".cp", ".cpp", ".cxx", ".c++", ".C", ".CC", ".CPP", ".CXX", ".ii", ".m",
        ".mi", ".mm", ".mii", ".M", ".cppm", ".ccm", ".cxxm", ".c++m", ".pcm", ".ll", ".bc", ".cu",
        ".hip", ".cl",
    }
)  # fmt: skip
_OTHER_SUFFIXES = frozenset({".s", ".S", ".sx", ".asm", ".h", ".hh", ".hpp", ".hxx", ".H"})
# Where Autoconf, CMake and Meson try things out. Their answers must be plain clang's.
_PROBE_FOLDERS = ("/CMakeTmp/", "/CMakeScratch/", "/CompilerIdC", "/meson-private/")


class Refused(Exception):
    """The driver rejects the command line, and is the best one to say why."""


class Command:
    """A plain class, since importing dataclasses would double the cost of passing through."""

    def __init__(self, words: list[str], compiler_index: int) -> None:
        self.words = words
        self.wrappers = [os.path.basename(word) for word in words[:compiler_index]]
        self.compiler = words[compiler_index]
        self.arguments = response.expand(words[compiler_index + 1 :])
        self.sources: list[str] = []  # What goes through the optimiser.
        self.link_inputs: list[str] = []  # And the flags that may name more.
        self.output: str | None = None
        self.database: str | None = None  # Where -MJ has clang describe this command.
        self.level = "-O0"
        self.target: str | None = None
        self.lto: str | None = None  # "full" or "thin".
        self.links = True
        self.makes_code = True

    @property
    def may_optimise(self) -> bool:
        has_work = self.sources or (self.links and self.link_inputs)
        return bool(self.makes_code and has_work) and not self._is_probe()

    @property
    def is_cl(self) -> bool:
        return "clang-cl" in os.path.basename(self.compiler) or "--driver-mode=cl" in self.arguments

    @property
    def is_lld(self) -> bool:
        """Whether the command runs the linker itself, without clang's driver."""
        name = os.path.basename(self.compiler)
        if "ld" not in name:
            return False
        from compiler_rl.llvm import lld

        return lld.is_lld(self.compiler)

    @property
    def is_linker(self) -> bool:
        """Like `is_lld`, for any linker."""
        name = os.path.basename(self.compiler)
        if "ld" not in name:
            return False
        from compiler_rl.corpus import link_command

        return self.is_lld or link_command.is_linker(name)

    @property
    def clang_path(self) -> str:
        """The compiler; for a command that runs lld, the clang beside that."""
        found = wrappers.behind(self.compiler)
        folder = os.path.dirname(os.path.realpath(found))
        return os.path.join(folder, "clang") if self.is_lld else found

    @property
    def all_wrappers(self) -> frozenset[str]:
        """With one that stands in for the compiler under its name."""
        program = os.path.realpath(shutil.which(self.compiler) or self.compiler)
        return WRAPPERS & {*self.wrappers, os.path.basename(program)}

    @property
    def has_hidden_flags(self) -> bool:
        """Whether only the driver can tell the level and the target."""
        name = os.path.basename(self.compiler)
        configured = any(word.startswith("--config") for word in self.arguments)
        return configured or self.is_cl or "-clang" in name or "CCC_OVERRIDE_OPTIONS" in os.environ

    @property
    def has_profile(self) -> bool:
        flags = ("-fprofile-use", "-fprofile-instr-use", "-fprofile-sample-use", "-fauto-profile")
        return any(word.startswith(flags) for word in self.arguments)

    @property
    def skips_optimiser(self) -> bool:
        return not {"-disable-llvm-passes", "-disable-llvm-optzns"}.isdisjoint(self.arguments)

    @property
    def reads_stdin(self) -> bool:
        return not {"-", "/dev/stdin"}.isdisjoint(self.sources)

    def outputs(self) -> list[str]:
        if self.output or self.links:
            return [self.output or "a.out"]
        suffix = ".s" if "-S" in self.arguments else ".o"
        if "-emit-llvm" in self.arguments:
            suffix = {".s": ".ll", ".o": ".bc"}[suffix]
        return [os.path.splitext(os.path.basename(each))[0] + suffix for each in self.sources]

    def extended(self, compile_flags: list[str], link_flags: list[str]) -> list[str]:
        """The command with further flags for the compiler proper and for lld."""
        if self.is_lld:
            return self.with_flags(link_flags)
        # The driver refuses -mllvm beside -fembed-bitcode, and clang-cl knows few of clang's flags.
        if self.is_cl or any(word.startswith("-fembed-bitcode") for word in self.arguments):
            compile_flags = [each for word in compile_flags for each in ("-Xclang", word)]
        passed = [each for word in link_flags for each in ("-Xlinker", word)]
        # The last -MJ wins. `driver.describe` writes the user's, which must not hold our flags.
        silent = ["-MJ", os.devnull] if compile_flags and self.database else []
        return self.with_flags([*compile_flags, *passed, *silent])

    def with_flags(self, flags: list[str]) -> list[str]:
        """The user's own words, with `flags` as late as they can be, so that they win."""
        place = len(self.words)
        if "--" in self.arguments:
            place = self.words.index("--") if "--" in self.words else len(self.wrappers) + 1
        return [*self.words[:place], *flags, *self.words[place:]]

    def _is_probe(self) -> bool:
        for path in self.sources or self.link_inputs:
            absolute = os.path.abspath(path)
            if os.path.basename(path).startswith("conftest."):
                return True
            if any(folder in absolute for folder in _PROBE_FOLDERS):
                return True
        return any(folder in os.getcwd() + "/" for folder in _PROBE_FOLDERS)


def parse(words: list[str]) -> Command:
    """`words` are the compiler and its arguments, perhaps after ccache."""
    index = 0
    while index + 1 < len(words) and os.path.basename(words[index]) in WRAPPERS:
        index += 1
    command = Command(words, index)
    if command.is_linker:
        return _as_link(command)
    language, only_inputs = "none", False
    remaining = iter(command.arguments)
    for word in remaining:
        if only_inputs or word == "-" or not (word.startswith("-") or word in _NO_CODE):
            _add_input(command, word, language)
        elif word in _WITH_VALUE:
            value = next(remaining, None)
            if value is None:
                command.makes_code = False  # Clang will say what is missing.
            elif word in ("-x", "--language"):
                language = value
            elif word in ("-o", "--output"):
                command.output = value
            elif word == "-MJ":
                command.database = value
            elif word in ("-target", "-arch"):
                command.target = value
            elif word in ("-l", "-T", "-Xlinker"):
                command.link_inputs.append(value)
        elif word in ("-Wl,--version", "-Wl,--help"):  # Meson asks which linker it is.
            command.makes_code = False
        elif word in _NO_CODE or word.startswith(("-print-", "--print-")):
            command.makes_code &= word.startswith(("--print-gc", "--print-icf", "--print-m"))
        elif word.startswith(("-x", "--language=")):
            language = word.removeprefix("-x").removeprefix("--language=")
        else:
            only_inputs = word == "--"
            _add_flag(command, word)
    return command


def _as_link(command: Command) -> Command:
    """To a linker, flags such as -E, -M, -S and -x mean other things than to clang."""
    from compiler_rl.llvm import lld

    command.output = lld.output(command.arguments)
    command.link_inputs = [w for w in command.arguments if w[:1] != "-" or w[:2] in ("-l", "-T")]
    command.makes_code = {"--version", "--help"}.isdisjoint(command.arguments)
    return command


def _add_flag(command: Command, word: str) -> None:
    if word in ("-c", "--compile", "-S", "--assemble"):
        command.links = False
    elif word.startswith(("-O", "--optimize")) and not word.startswith("-ObjC"):
        level = word.removeprefix("-O").removeprefix("--optimize").removeprefix("=") or "1"
        above = level == "fast" or (level.isdecimal() and int(level) > 3)
        command.level = "-O3" if above else f"-O{level}"
    elif word == "-flto" or word.startswith("-flto="):
        command.lto = "thin" if word == "-flto=thin" else "full"
    elif word.startswith("--target="):
        command.target = word.removeprefix("--target=")
    elif word.startswith(("-l", "-T", "-Wl,")):
        command.link_inputs.append(word)
    elif word.startswith("-MJ"):
        command.database = word.removeprefix("-MJ")
    elif word == "-fno-lto":
        command.lto = None
    elif word.startswith("--output="):
        command.output = word.removeprefix("--output=")
    elif word.startswith("-o") and not word.startswith(("-obj", "-order_file")):
        command.output = word[2:]


def _add_input(command: Command, word: str, language: str) -> None:
    suffix = os.path.splitext(word)[1]
    if word == "/c" and command.is_cl:
        command.links = False
    elif language != "none":
        if not (language.startswith("assembler") or "-header" in language):
            command.sources.append(word)
    elif suffix in _SOURCE_SUFFIXES:
        command.sources.append(word)
    elif suffix not in _OTHER_SUFFIXES:
        command.link_inputs.append(word)
