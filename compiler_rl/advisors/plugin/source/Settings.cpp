#include "Settings.h"
#include "Allocation.h"
#include "Diagnostics.h"
#include "Traits.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include <dlfcn.h>

using namespace llvm;

namespace compiler_rl {

/// lld cannot pass options to a plugin, but the loader remembers its path, with
/// symbolic links unresolved.
static std::string settingsPath() {
  static const char Anchor = 0;
  Dl_info Info = {};
  dladdr(&Anchor, &Info);
  SmallString<256> Path(Info.dli_fname ? Info.dli_fname : "");
  sys::path::replace_extension(Path, "json");
  return std::string(Path);
}

static bool readFeatureSet(const json::Value &Value, FeatureSet &Into,
                           json::Path Where) {
  StringRef Name = Value.getAsString().value_or("");
  if (Name == "ir" || Name == "trial" || Name == "code") {
    Into = smallestSetWith(("ir_" + Name + "_").str());
    return true;
  }
  Where.report("expected ir, trial or code");
  return false;
}

static bool readKey(StringRef Key, const json::Value &Value, json::Path Where,
                    Settings &Into, std::string &PolicyPath) {
  // The options are there for whoever takes these flags out of a command again.
  if (Key == "version" || Key == "options" || Value.getAsNull())
    return true;
  if (Key == "policy")
    return fromJSON(Value, PolicyPath, Where);
  if (Key == "seed")
    return fromJSON(Value, Into.Seed, Where);
  if (Key == "table")
    return Into.Named.emplace().read(Value, Where);
  if (Key == "merges")
    return Into.Merging.read(Value, Where);
  if (Key == "recipes")
    return Into.ByFunction.read(Value, Where);
  if (Key == "chooser")
    return Into.Choosing.emplace().read(Value, Where);
  if (Key == "trial_bytes")
    return fromJSON(Value, Into.TrialBytes, Where);
  if (Key == "surveys")
    return fromJSON(Value, Into.Surveys, Where);
  if (Key == "outline")
    return fromJSON(Value, Into.Outlines, Where);
  if (Key == "exemption")
    return Into.ByFunction.readExemption(Value, Where);
  if (Key == "snapshots")
    return fromJSON(Value, Into.Snapshots, Where);
  if (Key == "strip_debug")
    return fromJSON(Value, Into.StripsDebugInfo, Where);
  if (Key == "ask")
    return fromJSON(Value, Into.Ask, Where);
  if (Key == "exclude")
    return fromJSON(Value, Into.Exclude, Where);
  if (Key == "placed")
    return fromJSON(Value, Into.Placed, Where);
  if (Key == "mark")
    return fromJSON(Value, Into.Mark, Where);
  if (Key == "features")
    return readFeatureSet(Value, Into.Wanted, Where);
  if (Key == "skip_hot")
    return fromJSON(Value, Into.SkipHot, Where);
  if (Key == "skips_link")
    return fromJSON(Value, Into.SkipsLink, Where);
  if (Key == "waits_for_link")
    return fromJSON(Value, Into.WaitsForLink, Where);
  if (Key == "defaults")
    return fromJSON(Value, Into.Defaults, Where);
  if (Key == "strict")
    return fromJSON(Value, Into.Strict, Where);
  if (Key == "name")
    return fromJSON(Value, Into.Name, Where);
  if (Key == "records")
    return fromJSON(Value, Into.Records, Where);
  Where.report("unknown key");
  return false;
}

static Error parseSettings(StringRef Text, Settings &Into,
                           std::string &PolicyPath) {
  Expected<json::Value> Parsed = json::parse(Text);
  if (!Parsed)
    return Parsed.takeError();
  const json::Object *Keys = Parsed->getAsObject();
  if (!Keys || Keys->getInteger("version") != 1)
    return failure("its version is not 1");
  json::Path::Root Root("settings");
  for (const auto &[Key, Value] : *Keys)
    if (!readKey(Key, Value, json::Path(Root).field(Key), Into, PolicyPath))
      return Root.getError();
  return Error::success();
}

static Error readSettings(const std::string &Path, Settings &Into) {
  constexpr StringLiteral Fix =
      ". Take the flags from `compiler-rl flags` again.";
  auto File = MemoryBuffer::getFile(Path);
  if (!File)
    return failure("Cannot read the plugin's settings " + Path + ": " +
                   File.getError().message() + Fix);
  std::string PolicyPath;
  if (Error E = parseSettings((*File)->getBuffer(), Into, PolicyPath))
    return failure("The plugin's settings " + Path + " are damaged (" +
                   toString(std::move(E)) + ")" + Fix);
  StringRef Folder = sys::path::parent_path(Path);
  for (std::string *Each :
       {&PolicyPath, &Into.Ask, &Into.Records, &Into.Snapshots, &Into.Surveys})
    if (!Each->empty() && !Folder.empty() && sys::path::is_relative(*Each))
      *Each = (Folder + "/" + *Each).str();
  if (Into.Choosing)
    Into.ByFunction.fallBackOn(*Into.Choosing);
  if (Into.Named) // A table is tuned for size.
    Into.ByFunction.spare(
        [&Into](const Function &F) { return Into.spares(F); });
  if (!Into.ByFunction.empty())
    if (Error E = adviseAllocator(Into.ByFunction))
      return E;
  if (PolicyPath.empty())
    return Error::success();
  return Policy::load(PolicyPath).moveInto(Into.Stored);
}

bool Settings::spares(const Function &F) const {
  return isSpecial(F) || !ownSection(F).empty() || excludes(F);
}

Expected<const Settings &> Settings::get() {
  // Never destroyed: lld may exit while other threads still inline.
  static Settings &Read = *new Settings;
  static const std::string Problem =
      toString(readSettings(settingsPath(), Read));
  if (!Problem.empty())
    return failure(Problem);
  return Read;
}

} // namespace compiler_rl
