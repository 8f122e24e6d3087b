#include "Heuristic.h"
#include "llvm/Analysis/AssumptionCache.h"
#include "llvm/Analysis/BlockFrequencyInfo.h"
#include "llvm/Analysis/ProfileSummaryInfo.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/Analysis/TargetTransformInfo.h"
#include "llvm/Config/llvm-config.h"

using namespace llvm;

namespace compiler_rl {

Heuristic::Silence::Silence()
    : Empty("", Context),
      Remarks(
          Function::Create(FunctionType::get(Type::getVoidTy(Context), false),
                           GlobalValue::ExternalLinkage, "silence", Empty),
          nullptr) {}

bool Heuristic::wouldInline(CallBase &Call) {
  Function &Caller = *Call.getCaller();
  auto *Remarks = &FAM.getResult<OptimizationRemarkEmitterAnalysis>(Caller);
  if (Remarks->enabled()) {
    if (!Silent)
      Silent = std::make_unique<Silence>();
    Remarks = &Silent->Remarks;
  }
  ProfileSummaryInfo *Profile =
      FAM.getResult<ModuleAnalysisManagerFunctionProxy>(Caller)
          .getCachedResult<ProfileSummaryAnalysis>(M);
  auto Target = [&](CallBase &Site) -> TargetTransformInfo & {
    return FAM.getResult<TargetIRAnalysis>(*Site.getCalledFunction());
  };
  auto Assumptions = [&](Function &F) -> AssumptionCache & {
    return FAM.getResult<AssumptionAnalysis>(F);
  };
  auto Library = [&](Function &F) -> const TargetLibraryInfo & {
    return FAM.getResult<TargetLibraryAnalysis>(F);
  };
  auto Frequencies = [&](Function &F) -> BlockFrequencyInfo & {
    return FAM.getResult<BlockFrequencyAnalysis>(F);
  };
  auto Cost = [&](CallBase &Site) {
    return getInlineCost(Site, Params, Target(Site), Assumptions, Library,
                         Frequencies, Profile);
  };
  bool MayDefer = Params.EnableDeferral.value_or(true);
#if LLVM_VERSION_MAJOR >= 20
  return shouldInline(Call, Target(Call), Cost, *Remarks, MayDefer).has_value();
#else
  return shouldInline(Call, Cost, *Remarks, MayDefer).has_value();
#endif
}

} // namespace compiler_rl
