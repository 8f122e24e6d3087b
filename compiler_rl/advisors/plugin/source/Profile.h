// The functions that a profile shows to be hot.

#ifndef COMPILER_RL_PROFILE_H
#define COMPILER_RL_PROFILE_H

#include "llvm/ADT/StringSet.h"
#include "llvm/IR/Module.h"

namespace compiler_rl {

/// Those with an entry or a branch among the counts that make up 99% of the
/// profile. None without a profile. channel/hot.py has the same rule.
llvm::StringSet<> findHotFunctions(const llvm::Module &M);

} // namespace compiler_rl

#endif
