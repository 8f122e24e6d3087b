#include "Recipe.h"
#include "Masks.h"
#include "Names.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/IR/InstIterator.h"
#include <map>

using namespace llvm;

namespace compiler_rl {

bool Recipes::read(const json::Value &Setting, json::Path Where) {
  std::map<std::string, std::vector<std::string>> Listed;
  if (!fromJSON(Setting, Listed, Where))
    return false;
  for (const auto &[Name, Steps] : Listed) {
    Recipe &Into = ByFunction[Name];
    for (StringRef Step : Steps) {
      auto [Kind, Value] = Step.split(':');
      uint64_t Seed = 0;
      bool IsSeed = !Value.getAsInteger(10, Seed);
      if (Kind == "pass") {
        Into.Passes.push_back(Value.str());
      } else if (Kind == "order" && IsSeed) {
        Into.Order = Seed;
      } else if (Kind == "tweak" && IsSeed) {
        Into.Tweaks.push_back(Seed);
      } else {
        Where.report("expected pass:NAME, order:SEED or tweak:SEED");
        return false;
      }
    }
  }
  return true;
}

const Recipe *Recipes::of(const Function &F) const {
  auto Found = ByFunction.find(sourceName(symbolOf(F)));
  if (Found == ByFunction.end() || (IsSpared && IsSpared(F)))
    return nullptr;
  return &Found->second;
}

/// Jump threading unfolds a select into a branch.
static bool mayAddBranch(StringRef Pass, const Function &F) {
  return Pass.contains("jump-threading") &&
         any_of(instructions(F), IsaPred<SelectInst>);
}

namespace {

class RecipePass : public PassInfoMixin<RecipePass> {
public:
  RecipePass(const Recipes &All, PassBuilder &Builder)
      : All(All), Builder(Builder) {}

  PreservedAnalyses run(Function &F, FunctionAnalysisManager &FAM) {
    const Recipe *Own = All.of(F);
    if (!Own || Own->Passes.empty())
      return PreservedAnalyses::all();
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
    return PreservedAnalyses::none();
  }

private:
  const Recipes &All;
  PassBuilder &Builder;
};

} // namespace

void Recipes::addPasses(PassBuilder &Builder) const {
  auto Add = [this, &Builder](ModulePassManager &Passes, OptimizationLevel) {
    Passes.addPass(
        createModuleToFunctionPassAdaptor(RecipePass(*this, Builder)));
  };
  Builder.registerFullLinkTimeOptimizationLastEPCallback(Add);
#if LLVM_VERSION_MAJOR >= 20
  Builder.registerOptimizerLastEPCallback([Add](ModulePassManager &Passes,
                                                OptimizationLevel Level,
                                                ThinOrFullLTOPhase Phase) {
    if (Phase != ThinOrFullLTOPhase::ThinLTOPreLink &&
        Phase != ThinOrFullLTOPhase::FullLTOPreLink)
      Add(Passes, Level);
  });
#endif
}

} // namespace compiler_rl
