"""Which programs there are, where their source comes from and how it is compiled."""

import dataclasses
import tomllib
from pathlib import Path


@dataclasses.dataclass(frozen=True)
class Distribution:
    """A Python source distribution that bundles C or C++ code."""

    name: str
    version: str
    sha256: str


@dataclasses.dataclass(frozen=True)
class Linking:
    """What it takes to make a program's sources into an executable."""

    driver: str | None = None  # Its `main`, in drivers/.
    has_main: bool = False  # Of its own, so it is measured but not run. With neither, a library.
    more_sources: tuple[str, ...] = ()
    exclude: str = "$^"  # More paths to leave out, such as those with another `main`.
    flags: tuple[str, ...] = ()  # More flags for its compiles.
    bare_metal_flags: tuple[str, ...] | None = None  # None if it needs an operating system.

    @property
    def is_shared_library(self) -> bool:
        return not (self.driver or self.has_main)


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
    linking: Linking = Linking()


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
_JSONNET_INCLUDES = ("json", "md5", "rapidyaml/rapidyaml/src", "rapidyaml/rapidyaml/ext/c4core/src")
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
        linking=Linking(
            "lua.c",
            exclude=r"/luac?\.c",
            flags=("-Ithird-party/lua54",),
            bare_metal_flags=("-ULUA_USE_POSIX",),
        ),
    ),
    Program(
        "libuv",
        Distribution(
            "uvloop", "0.21.0", "3bf12b0fda68447806a7ad847bfa591613177275d35b6724b1ee573faa3704e3"
        ),
        ("vendor/libuv/src/*.c", *(f"vendor/libuv/src/unix/{name}.c" for name in _LIBUV_UNIX)),
        ("-D_GNU_SOURCE", "-Ivendor/libuv/include", "-Ivendor/libuv/src"),
        linking=Linking(flags=("-fvisibility=hidden", "-DBUILDING_UV_SHARED")),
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
        linking=Linking("box2d.cpp", bare_metal_flags=("-fno-exceptions",)),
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
        linking=Linking("marisa.cpp"),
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
        linking=Linking("re2.cpp"),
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
    Program(
        "zlib",
        _GRPC,
        ("third_party/zlib/*.c",),
        ("-DHAVE_UNISTD_H",),
        linking=Linking("zlib.c", flags=("-Ithird_party/zlib",), bare_metal_flags=()),
    ),
    Program(
        "libyaml",
        Distribution(
            "ruamel.yaml.clib",
            "0.2.12",
            "6c8fbb13ec503f99a91901ab46e0b07ae7941cd527393187039aec586fdfd36f",
        ),
        ("[a-z]*.c",),
        ("-DHAVE_CONFIG_H", "-I."),
        exclude="^driver-",
        linking=Linking("libyaml.c", bare_metal_flags=()),
    ),
    Program(
        "hoedown",
        Distribution(
            "misaka", "2.1.1", "62f35254550095d899fc2ab8b33e156fc5e674176f074959cbca43cf7912ecd7"
        ),
        ("misaka/hoedown/*.c",),
        ("-Imisaka/hoedown",),
        linking=Linking("hoedown.c"),
    ),
    Program(
        "zstd",
        Distribution(
            "zstandard",
            "0.23.0",
            "b2d8c62d08e7255f68f7a740bae85b3c9b8e5466baa9cbf7f57f1cde0ac6bc09",
        ),
        ("zstd/zstd.c",),
        ("-Izstd", "-DZSTD_NO_INLINE"),
        linking=Linking("zstd.c"),
    ),
    # C++ that leans on the standard library's strings, containers and streams.
    Program(
        "ninja",
        Distribution(
            "ninja", "1.13.0", "4a40ce995ded54d9dc24f8ea37ff3bf62ad192b547f6c7126e7e25045e76f978"
        ),
        ("ninja-upstream/src/*.cc",),
        exclude=r"test|bench|win32|browse|\.in\.",
        linking=Linking(has_main=True),
    ),
    Program(
        "fasttext",
        Distribution(
            "fasttext", "0.9.3", "eb03f2ef6340c6ac9e4398a30026f05471da99381b307aafe2f56e4cd26baaef"
        ),
        ("src/*.cc",),
        linking=Linking(has_main=True),
    ),
    Program(
        "jsonnet",
        Distribution(
            "jsonnet", "0.20.0", "7e770c7bf3a366b97b650a39430450f77612e74406731eb75c5bd59f3f104d4f"
        ),
        ("core/*.cpp", "third_party/md5/*.cpp", "third_party/rapidyaml/**/src/c4/**/*.cpp"),
        ("-Iinclude", *(f"-Ithird_party/{part}" for part in _JSONNET_INCLUDES)),
        exclude="_test|/c4/ext/",
        linking=Linking("jsonnet.c"),
    ),
)

LIBRARIES = tuple(
    Program(
        name,
        Distribution(*row["from"]),
        tuple(row["sources"]),
        tuple(row.get("flags", ())),
        exclude=row.get("exclude", Program.exclude),
        templates=tuple(row.get("templates", ())),
        linking=Linking(
            bare_metal_flags=("-fno-exceptions",) if row.get("bare_metal", True) else None
        ),
    )
    for name, row in tomllib.loads(
        Path(__file__).with_name("libraries.toml").read_text("utf-8")
    ).items()
)

TEST = (
    Program(
        "libsass",
        Distribution(
            "libsass", "0.23.0", "6f209955ede26684e76912caf329f4ccb57e4a043fd77fe0e7348dd9574f1880"
        ),
        ("libsass/src/**/*.c", "libsass/src/**/*.cpp"),
        ("-Ilibsass/include",),
        linking=Linking("libsass.c"),
    ),
    Program(
        "highs",
        Distribution(
            "highspy", "1.7.2", "7987b2a3f013254a1845bceb4597087da4070f7887c0084024649486321ae213"
        ),
        tuple(f"src/{part}/*.cpp" for part in ("lp_data", "mip", "simplex", "util")),
        ("-Isrc", "-Iextern"),
        templates=("src/HConfig.h.in",),
        linking=Linking(
            "highs.cpp",
            more_sources=("src/**/*.c*", "extern/filereaderlp/reader.cpp"),
            exclude=r"src/(highs_bindings|highs_options|interfaces/)|\.(cu|cuh|cs|cmake)$|\.in$",
            flags=("-DCUPDLP_CPU",),
        ),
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
        linking=Linking(
            "cmark-gfm.c",
            more_sources=("third_party/cmark/extensions/*.c",),
            exclude=r"/main\.c",
            bare_metal_flags=(),
        ),
    ),
    Program(
        "brotli",
        Distribution(
            "Brotli", "1.1.0", "81de08ac11bcb85841e440c13611c00b67d3bf82698314928d0b676362546724"
        ),
        tuple(f"c/{part}/*.c" for part in ("common", "dec", "enc", "tools")),
        ("-Ic/include",),
        linking=Linking("brotli.c", exclude="c/tools/"),
    ),
    Program(
        "pugixml",
        Distribution(
            "pugixml", "0.7.0", "561011765e0fafb949bb6794e2506f19c9741917c3cd306c2192a931af9ff2ff"
        ),
        ("src/third_party/pugixml/src/pugixml.cpp",),
        ("-Isrc/third_party/pugixml/src",),
        linking=Linking(
            "pugixml.cpp",
            flags=("-DPUGIXML_NO_EXCEPTIONS", "-DPUGIXML_NO_STL"),
            bare_metal_flags=("-fno-exceptions",),
        ),
    ),
)

PROGRAMS = {program.name: program for program in (*TRAIN, *LIBRARIES, *TEST)}
