#include "Policy.h"
#include "Diagnostics.h"
#include "llvm/Support/MemoryBuffer.h"
#include <algorithm>

using namespace llvm;

namespace compiler_rl {

static Error damaged(StringRef Path, Error Cause) {
  return failure(Path + " is damaged or is not a policy (" +
                 toString(std::move(Cause)) +
                 "). Restore it or make it again.");
}

Expected<Policy> Policy::load(StringRef Path) {
  auto File = MemoryBuffer::getFile(Path);
  if (!File)
    return failure("Cannot read the policy " + Path + ": " +
                   File.getError().message() + ". Check the path.");
  Expected<json::Value> Parsed = json::parse((*File)->getBuffer());
  if (!Parsed)
    return damaged(Path, Parsed.takeError());
  Policy Result;
  json::Path::Root Root("policy");
  bool IsSound = Result.read(*Parsed, Root);
  if (std::string Names = Result.Net.missingFeatures(); !Names.empty())
    return failure("The policy " + Path +
                   " needs features that the plugin does not supply: " + Names +
                   ". Apply it with compiler-rl-cc and the clang that it was "
                   "trained with, or train it again.");
  if (!IsSound)
    return damaged(Path, Root.getError());
  return Result;
}

bool Policy::read(const json::Value &Value, json::Path Where) {
  std::vector<std::string> Offered;
  for (const TensorSpec &Each : features(FeatureSet::Code))
    Offered.push_back(Each.name());
  if (!Net.read(Value, Where, Offered))
    return false;
  const json::Value *Tuned = Value.getAsObject()->get("tuned");
  IsTuned = Tuned;
  return !Tuned || readDecisions(*Tuned, Where.field("tuned"));
}

bool Policy::readDecisions(const json::Value &Value, json::Path Where) {
  json::ObjectMapper Mapper(Value, Where);
  if (!Mapper || !Mapper.map("keys", Keys) || !Mapper.map("decisions", Bits))
    return false;
  if (std::adjacent_find(Keys.Values.begin(), Keys.Values.end(),
                         std::greater_equal<>()) != Keys.Values.end())
    return refuse(Where, "its keys are not ascending");
  if (Bits.Values.size() != (Keys.Values.size() + 7) / 8)
    return refuse(Where, "it does not have one decision per key");
  return true;
}

std::optional<bool> Policy::find(int64_t Key) const {
  auto Found = lower_bound(Keys.Values, Key);
  if (Found == Keys.Values.end() || *Found != Key)
    return std::nullopt;
  size_t Index = Found - Keys.Values.begin();
  return (Bits.Values[Index / 8] >> (7 - Index % 8)) & 1;
}

} // namespace compiler_rl
