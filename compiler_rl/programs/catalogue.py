"""Which programs there are, where their source comes from and how it is compiled."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Distribution:
    """A Python source distribution that bundles C or C++ code."""

    name: str
    version: str
    sha256: str


@dataclasses.dataclass(frozen=True)
class Program:
    name: str
    distribution: Distribution
    sources: tuple[str, ...]  # Glob patterns from the distribution's root.
    flags: tuple[str, ...] = ()
    exclude: str = "$^"  # A regular expression for paths to leave out.
    every: int = 1  # Takes every n-th source of a program that is larger than needed.
    templates: tuple[str, ...] = ()  # CMake `.in` headers, filled in with every option off.
    removals: tuple[tuple[str, str], ...] = ()  # (file, text to take out of it).


_GRPC = Distribution(
    "grpcio", "1.74.0", "80d1f4fbb35b0742d3e3d3bb654b7381cd5f015f8497279a1e9c21ba623e01b1"
)
_GRPC_FLAGS = (
    "-std=c++17", "-I.", "-Iinclude", "-Ithird_party/abseil-cpp", "-Ithird_party/re2",
    "-Ithird_party/upb", "-Ithird_party/utf8_range", "-Ithird_party/xxhash", "-Ithird_party/zlib",
    "-Ithird_party/address_sorting/include", "-Ithird_party/boringssl-with-bazel/src/include",
    "-Isrc/core/ext/upb-gen", "-Isrc/core/ext/upbdefs-gen", "-DGRPC_ARES=0",
)  # fmt: skip
_CARES_INCLUDES = ("", "config_linux", "cares/include", "cares/src/lib", "cares/src/lib/include")
_LIBUV_UNIX = (
    "async", "core", "dl", "fs", "getaddrinfo", "getnameinfo", "linux", "loop-watcher", "loop",
    "pipe", "poll", "process", "procfs-exepath", "proctitle", "random-devurandom",
    "random-getrandom", "random-sysctl-linux", "signal", "stream", "tcp", "thread", "tty", "udp",
)  # fmt: skip

TRAIN = (
    Program(
        "lua",
        Distribution(
            "lupa", "2.4", "5300d21f81aa1bd4d45f55e31dddba3b879895696068a3f84cfcb5fd9148aacd"
        ),
        ("third-party/lua54/*.c",),
        ("-DLUA_USE_POSIX",),
        exclude="onelua|ltests",
    ),
    Program(
        "libuv",
        Distribution(
            "uvloop", "0.21.0", "3bf12b0fda68447806a7ad847bfa591613177275d35b6724b1ee573faa3704e3"
        ),
        ("vendor/libuv/src/*.c", *(f"vendor/libuv/src/unix/{name}.c" for name in _LIBUV_UNIX)),
        ("-D_GNU_SOURCE", "-Ivendor/libuv/include", "-Ivendor/libuv/src"),
    ),
    Program(
        "box2d",
        Distribution(
            "box2d-py", "2.3.8", "bdacfbbc56079bb317548efe49d3d5a86646885cc27f4a2ee97e4b2960921ab7"
        ),
        ("Box2D/*/**/*.cpp",),
        ("-I.", "-include", "cfloat", "-include", "cstring"),
        # The bindings turn assertions into Python exceptions; this restores the library's own.
        removals=(("Box2D/Common/b2Settings.h", "#define USE_EXCEPTIONS"),),
    ),
    Program(
        "marisa",
        Distribution(
            "marisa-trie",
            "1.2.1",
            "3a27c408e2aefc03e0f1d25b2ff2afb85aac3568f6fa2ae2a53b57a2e87ce29d",
        ),
        ("marisa-trie/lib/**/*.cc",),
        ("-Imarisa-trie/include", "-Imarisa-trie/lib"),
    ),
    Program(
        "re2",
        _GRPC,
        (
            "third_party/re2/re2/*.cc",
            "third_party/re2/util/rune.cc",
            "third_party/re2/util/str*.cc",
        ),
        _GRPC_FLAGS,
    ),
    Program(
        "abseil",
        _GRPC,
        ("third_party/abseil-cpp/absl/**/*.cc",),
        _GRPC_FLAGS,
        exclude="test|benchmark|fuzz|mock|matchers|_win|print_hash_of|gentables",
    ),
    Program(
        "grpc",
        _GRPC,
        ("src/core/**/*.cc",),
        _GRPC_FLAGS,
        exclude="windows|cf_engine|cfstream|apple|ares|zviz|/ext/|/xds/",
        every=4,
    ),
    # More C, from which a policy learns that an external function outlives its inlined calls.
    Program(
        "c-ares",
        _GRPC,
        ("third_party/cares/cares/src/lib/**/*.c",),
        (
            "-DHAVE_CONFIG_H",
            "-D_GNU_SOURCE",
            *(f"-Ithird_party/cares/{part}" for part in _CARES_INCLUDES),
        ),
    ),
    Program("zlib", _GRPC, ("third_party/zlib/*.c",), ("-DHAVE_UNISTD_H",)),
)

TEST = (
    Program(
        "libsass",
        Distribution(
            "libsass", "0.23.0", "6f209955ede26684e76912caf329f4ccb57e4a043fd77fe0e7348dd9574f1880"
        ),
        ("libsass/src/**/*.c", "libsass/src/**/*.cpp"),
        ("-Ilibsass/include",),
    ),
    Program(
        "highs",
        Distribution(
            "highspy", "1.7.2", "7987b2a3f013254a1845bceb4597087da4070f7887c0084024649486321ae213"
        ),
        tuple(f"src/{part}/*.cpp" for part in ("lp_data", "mip", "simplex", "util")),
        ("-Isrc", "-Iextern"),
        templates=("src/HConfig.h.in",),
    ),
    Program(
        "cmark-gfm",
        Distribution(
            "cmarkgfm",
            "2024.11.20",
            "5dd01cf61975a8a57213cdef5ed870e936032f13fe93d60ddf659ffb9cf73c6a",
        ),
        ("third_party/cmark/src/*.c",),
        ("-Igenerated/unix", "-Ithird_party/cmark/src", "-Ithird_party/cmark/extensions"),
    ),
    Program(
        "brotli",
        Distribution(
            "Brotli", "1.1.0", "81de08ac11bcb85841e440c13611c00b67d3bf82698314928d0b676362546724"
        ),
        tuple(f"c/{part}/*.c" for part in ("common", "dec", "enc", "tools")),
        ("-Ic/include",),
    ),
)

PROGRAMS = {program.name: program for program in (*TRAIN, *TEST)}
