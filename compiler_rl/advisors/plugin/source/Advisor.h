// The advisor that LLVM's inliner consults.

#ifndef COMPILER_RL_ADVISOR_H
#define COMPILER_RL_ADVISOR_H

#include "Decider.h"
#include "llvm/Analysis/InlineAdvisor.h"
#include <memory>

namespace compiler_rl {

std::unique_ptr<llvm::InlineAdvisor>
makeAdvisor(llvm::Module &M, llvm::ModuleAnalysisManager &MAM,
            const Inliner &How, std::unique_ptr<Decider> Deciding);

} // namespace compiler_rl

#endif
