#include "LinkOrder.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/StringSaver.h"

using namespace llvm;

namespace compiler_rl {

namespace {

/// lld tells a plugin neither a module's number nor how many jobs there are.
struct LinkArguments {
  LinkArguments() {
    auto File = MemoryBuffer::getFileAsStream("/proc/self/cmdline");
    if (!File)
      return;
    SmallVector<const char *> Words;
    for (StringRef Word : split((*File)->getBuffer(), '\0'))
      Words.push_back(Word.empty() ? "" : Word.data());
    BumpPtrAllocator Allocator;
    StringSaver Saver(Allocator);
    cl::ExpandResponseFiles(Saver, cl::TokenizeGNUCommandLine, Words);
    StringRef Jobs, Threads;
    for (auto [Position, Text] : enumerate(Words)) {
      StringRef Word = Text;
      Positions.try_emplace(Word, Position);
      auto [Option, Value] = Word.ltrim('-').rsplit('=');
      if (Option == "thinlto-jobs" || Option == "plugin-opt=jobs")
        Jobs = Value;
      else if (Option == "threads")
        Threads = Value;
    }
    HasOneJob = (Jobs.empty() ? Threads : Jobs) == "1";
  }

  size_t positionOf(StringRef Path) const {
    StringRef Library = sys::path::stem(Path);
    Library.consume_front("lib");
    for (const std::string &Word : {Path.str(), ("-l" + Library).str()})
      if (auto Found = Positions.find(Word); Found != Positions.end())
        return Found->second;
    return UINT32_MAX;
  }

  StringMap<size_t> Positions;
  bool HasOneJob = false;
};

} // namespace

json::Array placeInLink(StringRef ModuleName) {
  static const LinkArguments &Arguments = *new LinkArguments;
  if (Arguments.HasOneJob)
    return {};
  // The member of an archive is called "libm.a(sin.o at 1234)".
  StringRef Path = ModuleName;
  uint64_t Offset = 0;
  if (Path.consume_back(")") &&
      !Path.rsplit(" at ").second.getAsInteger(10, Offset))
    Path = Path.rsplit('(').first;
  return json::Array{Arguments.positionOf(Path), Offset, toHex(ModuleName)};
}

} // namespace compiler_rl
