// Trial inlining: what a call leaves behind in a copy of its caller.

#ifndef COMPILER_RL_TRIAL_H
#define COMPILER_RL_TRIAL_H

#include "Generator.h"
#include "Shape.h"

namespace compiler_rl {

/// What inlining \p Call adds to its caller. Absent if the trial would take
/// long. The module is left as it was.
std::optional<Estimates> tryInlining(llvm::CallBase &Call,
                                     llvm::FunctionAnalysisManager &FAM);

/// The same in bytes of real code, which takes some ten times as long.
std::optional<int64_t> generatedGrowth(llvm::CallBase &Call, Generator &Backend,
                                       llvm::FunctionAnalysisManager &FAM);

/// The bytes of real code that \p F would come to as it is now.
std::optional<int64_t> generatedBytes(llvm::Function &F, Generator &Backend,
                                      llvm::FunctionAnalysisManager &FAM);

} // namespace compiler_rl

#endif
