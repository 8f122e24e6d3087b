// Trial inlining: what a call leaves behind in a copy of its caller.

#ifndef COMPILER_RL_TRIAL_H
#define COMPILER_RL_TRIAL_H

#include "llvm/IR/InstrTypes.h"
#include "llvm/IR/PassManager.h"
#include <cstdint>
#include <optional>

namespace compiler_rl {

/// The estimated bytes that inlining \p Call adds to its caller. Absent if the
/// trial would take long. The module is left as it was.
std::optional<int64_t> tryInlining(llvm::CallBase &Call,
                                   llvm::FunctionAnalysisManager &FAM);

} // namespace compiler_rl

#endif
