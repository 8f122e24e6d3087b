// What the IR says about a call site, beyond LLVM's own features.

#ifndef COMPILER_RL_IRFEATURES_H
#define COMPILER_RL_IRFEATURES_H

#include "Families.h"
#include "Features.h"
#include "Generator.h"
#include "llvm/Analysis/InlineAdvisor.h"

namespace compiler_rl {

/// Serves the inliner of one module.
class IrFeatures {
public:
  IrFeatures(llvm::Module &M, llvm::FunctionAnalysisManager &FAM,
             llvm::ThinOrFullLTOPhase Phase, const Families &Relatives);

  /// Appends the features of \p Call that \p Wanted has beyond LLVM's.
  void append(llvm::CallBase &Call, FeatureSet Wanted, bool OfHeuristic,
              llvm::SmallVectorImpl<int64_t> &Values);

  void noteAnswer(const llvm::Function &Callee, bool Inline);
  void noteChange(llvm::Function &Caller);

private:
  struct Row;
  struct Answers {
    int64_t Declined = 0, Inlined = 0;
  };

  void describeStage(Row &Into) const;
  void describeUses(const llvm::CallBase &Call, Row &Into) const;
  void describeCode(llvm::CallBase &Call, Row &Into) const;
  void describeTrial(llvm::CallBase &Call, Row &Into) const;
  void describeRealCode(llvm::CallBase &Call, Row &Into);

  llvm::FunctionAnalysisManager &FAM;
  llvm::Triple Target;
  llvm::ThinOrFullLTOPhase Phase;
  const Families &Relatives;
  llvm::StringMap<Answers> ByCallee;
  /// By half the hash, as a DenseMap reserves the two largest keys.
  llvm::DenseMap<uint64_t, Answers> ByFamily;
  /// Made for the first close call.
  std::optional<std::unique_ptr<Generator>> Backend;
};

} // namespace compiler_rl

#endif
