#include "Recipe.h"
#include "Chooser.h"
#include "Masks.h"
#include "Names.h"
#include "llvm/IR/InstIterator.h"
#include <map>

using namespace llvm;

namespace compiler_rl {

bool Recipe::add(StringRef Step) {
  auto [Kind, Value] = Step.split(':');
  uint64_t Seed = 0;
  bool IsSeed = !Value.getAsInteger(10, Seed);
  if (Step == "attr:minsize" || Step == "attr:optsize")
    MinSize = Value == "minsize";
  else if (Kind == "pass")
    Passes.push_back(Value.str());
  else if (Kind == "run" || Kind == "skip")
    Runs.emplace_back(Value, Kind == "run");
  else if (Kind == "set" && Value.contains('='))
    Options.emplace_back(Value.split('='));
  else if (Kind == "order" && IsSeed)
    Orders.push_back(Seed);
  else if (Kind == "tweak" && IsSeed)
    Tweaks.push_back(Seed);
  else
    return false;
  return true;
}

static bool fromJSON(const json::Value &Value, Recipe &Into, json::Path Where) {
  std::vector<std::string> Steps;
  if (!json::fromJSON(Value, Steps, Where))
    return false;
  if (all_of(Steps, [&](StringRef Step) { return Into.add(Step); }))
    return true;
  Where.report("expected the steps of a recipe");
  return false;
}

bool Recipes::read(const json::Value &Setting, json::Path Where) {
  std::map<std::string, Recipe> Listed;
  if (!json::fromJSON(Setting, Listed, Where))
    return false;
  ByFunction.insert(Listed.begin(), Listed.end());
  return true;
}

bool Recipes::readExemption(const json::Value &Setting, json::Path Where) {
  json::ObjectMapper Mapper(Setting, Where);
  return Mapper && Mapper.map("functions", Exempt) &&
         Mapper.map("steps", Undoing);
}

std::vector<const Recipe *> Recipes::all() const {
  std::vector<const Recipe *> Found = {&Undoing};
  for (const auto &Each : ByFunction)
    Found.push_back(&Each.second);
  if (Unlisted)
    Found.push_back(&Unlisted->everyStep());
  return Found;
}

/// A merged body goes by the name of its first member.
static StringRef leaderOf(const Function &F) {
  StringRef Symbol = symbolOf(F);
  Symbol.consume_back(MergedSuffix);
  return Symbol;
}

const Recipe *Recipes::of(const Function &F) const {
  auto Found = ByFunction.find(sourceName(leaderOf(F)));
  // An object does not tell which of a function's names is only an alias.
  for (const User *Each : F.users())
    if (Found == ByFunction.end() && isa<GlobalAlias>(Each) &&
        !F.getName().ends_with(MergedSuffix))
      Found = ByFunction.find(sourceName(Each->getName()));
  const Recipe *Own = Unlisted ? Unlisted->of(F) : nullptr;
  if (Found != ByFunction.end())
    Own = &Found->second;
  return Own && IsSpared && IsSpared(F) ? nullptr : Own;
}

const Recipe *Recipes::exemptionOf(const Function &F) const {
  return matchesAny(Exempt, leaderOf(F)) ? &Undoing : nullptr;
}

/// Jump threading unfolds a select into a branch.
static bool mayAddBranch(StringRef Pass, const Function &F) {
  return Pass.contains("jump-threading") &&
         any_of(instructions(F), IsaPred<SelectInst>);
}

void Recipes::runPasses(Module &M, PassBuilder &Builder,
                        FunctionAnalysisManager &FAM) const {
  for (Function &F : M) {
    const Recipe *Own = F.isDeclaration() || F.hasOptNone() ? nullptr : of(F);
    if (!Own)
      continue;
    if (Own->MinSize && F.hasOptSize() && !hasMaskArithmetic(F)) {
      F.addFnAttr(Attribute::OptimizeForSize);
      if (*Own->MinSize)
        F.addFnAttr(Attribute::MinSize);
      else
        F.removeFnAttr(Attribute::MinSize);
    }
    // Each step can make what the next must be kept from.
    for (StringRef Name : Own->Passes) {
      FunctionPassManager Step;
      if (Error E = Builder.parsePassPipeline(Step, Name))
        F.getContext().emitError("compiler-rl: the recipe of " + F.getName() +
                                 " does not fit this LLVM (" +
                                 toString(std::move(E)) + "). Tune again.");
      if (!hasMaskArithmetic(F) && !mayAddBranch(Name, F))
        Step.run(F, FAM);
    }
  }
}

} // namespace compiler_rl
