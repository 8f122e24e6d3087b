#include "Policy.h"
#include "Diagnostics.h"
#include "llvm/Support/FileSystem.h"
#include <algorithm>

using namespace llvm;

namespace compiler_rl {

constexpr uint64_t MaxPolicyBytes = 256 << 20;
constexpr StringLiteral NetworkFormat = "compiler-rl policy";
constexpr StringLiteral TunedFormat = "compiler-rl tuned policy";

static Error damaged(StringRef Path, Error Cause) {
  return failure(Path + " is damaged or is not a policy (" +
                 toString(std::move(Cause)) +
                 "). Restore it or make it again.");
}

static Expected<std::unique_ptr<MemoryBuffer>> readBounded(StringRef Path) {
  sys::fs::file_status Status;
  std::error_code Code = sys::fs::status(Path, Status);
  if (!Code && !sys::fs::is_regular_file(Status))
    return failure("The policy " + Path + " is not a file. Check the path.");
  if (!Code && Status.getSize() > MaxPolicyBytes)
    return failure(Path + " is over the limit of " + Twine(MaxPolicyBytes) +
                   " bytes for a policy.");
  auto File = MemoryBuffer::getFile(Path, /*IsText=*/false,
                                    /*RequiresNullTerminator=*/false,
                                    /*IsVolatile=*/true);
  if (!File)
    return failure("Cannot read the policy " + Path + ": " +
                   File.getError().message() + ". Check the path.");
  return std::move(*File);
}

/// Parses an archive, and checks that it is an inlining policy that we know.
static Expected<Archive> openPolicy(StringRef Path, StringRef Bytes) {
  Expected<Archive> Opened = Archive::parse(Bytes);
  if (!Opened)
    return damaged(Path, Opened.takeError());
  const json::Object &Meta = Opened->meta();
  StringRef Format = Meta.getString("format").value_or("file of unknown kind");
  if (Format != NetworkFormat && Format != TunedFormat)
    return failure(Path + " is a " + Format +
                   ", not a policy. Check the path.");
  int64_t Version = Meta.getInteger("version").value_or(0);
  int64_t Newest = Format == TunedFormat ? 2 : 1;
  if (Version < 1)
    return damaged(Path, failure("it has no version"));
  if (Version > Newest)
    return failure(Path + " has format version " + Twine(Version) +
                   ", and this plugin reads versions up to " + Twine(Newest) +
                   ". Upgrade compiler-rl.");
  StringRef Problem = Meta.getString("problem").value_or("");
  if (Problem != "inlining")
    return failure(Path + " is a policy for '" + Problem +
                   "', and the plugin only inlines. Apply it with "
                   "compiler-rl-cc.");
  return Opened;
}

Expected<Policy> Policy::load(StringRef Path) {
  Policy Result;
  if (Error E = readBounded(Path).moveInto(Result.File))
    return E;
  Archive Opened;
  if (Error E = openPolicy(Path, Result.File->getBuffer()).moveInto(Opened))
    return E;
  if (Opened.meta().getString("format") == TunedFormat) {
    if (Error E = Result.loadDecisions(Opened))
      return damaged(Path, std::move(E));
    Expected<Array> Inner = Opened.array("network", 1, "|u1");
    if (!Inner)
      return damaged(Path, Inner.takeError());
    if (Error E = openPolicy(Path, Inner->Data).moveInto(Opened))
      return E;
  }
  if (std::string Names = Network::missingFeatures(Opened); !Names.empty())
    return failure("The policy " + Path +
                   " needs features that the plugin does not supply: " + Names +
                   ". Apply it with compiler-rl-cc and the clang that it was "
                   "trained with, or train it again.");
  if (Error E = Network::load(Opened).moveInto(Result.Net))
    return damaged(Path, std::move(E));
  return Result;
}

Error Policy::loadDecisions(const Archive &From) {
  Array KeyArray, BitArray;
  if (Error E = From.array("keys", 1, "<i8").moveInto(KeyArray))
    return E;
  if (Error E = From.array("decisions", 1, "|u1").moveInto(BitArray))
    return E;
  IsTuned = true;
  Keys = {reinterpret_cast<const support::little64_t *>(KeyArray.Data.data()),
          KeyArray.Shape[0]};
  Bits = BitArray.Data;
  if (std::adjacent_find(Keys.begin(), Keys.end(),
                         std::greater_equal<int64_t>()) != Keys.end())
    return failure("its keys are not ascending");
  if (Bits.size() != (Keys.size() + 7) / 8)
    return failure("it does not have one decision per key");
  return Error::success();
}

std::optional<bool> Policy::find(int64_t Key) const {
  const auto *Found = lower_bound(Keys, Key, std::less<int64_t>());
  if (Found == Keys.end() || *Found != Key)
    return std::nullopt;
  size_t Index = Found - Keys.begin();
  return (Bits.bytes_begin()[Index / 8] >> (7 - Index % 8)) & 1;
}

} // namespace compiler_rl
