// Finding code that avoids a branch by arithmetic on a mask, as constant-time
// code does. Once LLVM sees that a mask comes from a boolean, it makes a select
// of it, and often a branch of that. Inlining is what lets it see.

#ifndef COMPILER_RL_MASKS_H
#define COMPILER_RL_MASKS_H

#include "llvm/ADT/StringSet.h"
#include "llvm/IR/Module.h"

namespace compiler_rl {

/// The functions that apply a mask, and those between which a boolean passes on
/// its way to being one. \p BeforeLink says that other modules will be inlined
/// later, so that either end of the way may be in one of them.
llvm::StringSet<> findMaskFunctions(const llvm::Module &M, bool BeforeLink);

/// Whether \p F applies a mask, even one that it makes of an argument.
bool hasMaskArithmetic(const llvm::Function &F);

} // namespace compiler_rl

#endif
