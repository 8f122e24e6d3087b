#include "Recipe.h"
#include "Names.h"
#include "llvm/Config/llvm-config.h"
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
  return Found == ByFunction.end() ? nullptr : &Found->second;
}

namespace {

class RecipePass : public PassInfoMixin<RecipePass> {
public:
  RecipePass(const Recipes &All, PassBuilder &Builder)
      : All(All), Builder(Builder) {}

  PreservedAnalyses run(Function &F, FunctionAnalysisManager &FAM) {
    const Recipe *Own = All.of(F);
    if (!Own)
      return PreservedAnalyses::all();
    FunctionPassManager Passes;
    for (StringRef Name : Own->Passes)
      if (Error E = Builder.parsePassPipeline(Passes, Name))
        F.getContext().emitError("compiler-rl: the recipe of " + F.getName() +
                                 " does not fit this LLVM (" +
                                 toString(std::move(E)) + "). Tune again.");
    return Passes.run(F, FAM);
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
