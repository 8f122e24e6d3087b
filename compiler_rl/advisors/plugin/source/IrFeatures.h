// What the IR says about a call site, beyond LLVM's own features.

#ifndef COMPILER_RL_IRFEATURES_H
#define COMPILER_RL_IRFEATURES_H

#include "Families.h"
#include "Features.h"
#include "llvm/Analysis/InlineAdvisor.h"

namespace compiler_rl {

/// Serves the inliner of one module.
class IrFeatures {
public:
  IrFeatures(llvm::Module &M, llvm::FunctionAnalysisManager &FAM,
             llvm::ThinOrFullLTOPhase Phase, const Families &Relatives);

  /// Appends the features of \p Call that \p Wanted has beyond LLVM's.
  void append(llvm::CallBase &Call, FeatureSet Wanted,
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

  llvm::FunctionAnalysisManager &FAM;
  llvm::Triple Target;
  llvm::ThinOrFullLTOPhase Phase;
  const Families &Relatives;
  llvm::StringMap<Answers> ByCallee;
};

} // namespace compiler_rl

#endif
