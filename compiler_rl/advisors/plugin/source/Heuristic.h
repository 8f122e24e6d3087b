// LLVM's default inlining heuristic.

#ifndef COMPILER_RL_HEURISTIC_H
#define COMPILER_RL_HEURISTIC_H

#include "llvm/Analysis/InlineAdvisor.h"
#include "llvm/Analysis/OptimizationRemarkEmitter.h"
#include "llvm/IR/LLVMContext.h"
#include "llvm/IR/Module.h"
#include <memory>

namespace compiler_rl {

class Heuristic : public llvm::DefaultInlineAdvisor {
public:
  Heuristic(llvm::Module &M, llvm::FunctionAnalysisManager &FAM,
            const llvm::InlineParams &Params, llvm::InlineContext Context)
      : DefaultInlineAdvisor(M, FAM, Params, Context), Params(Params) {}

  /// What getAdvice would recommend, but without its remarks.
  bool wouldInline(llvm::CallBase &Call);

private:
  /// A function in a context of its own, where no remark is enabled.
  struct Silence {
    Silence();
    llvm::LLVMContext Context;
    llvm::Module Empty;
    llvm::OptimizationRemarkEmitter Remarks;
  };

  llvm::InlineParams Params;
  std::unique_ptr<Silence> Silent;
};

} // namespace compiler_rl

#endif
