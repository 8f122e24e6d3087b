// The order in which the register allocator takes a function's live ranges.

#ifndef COMPILER_RL_ALLOCATION_H
#define COMPILER_RL_ALLOCATION_H

#include "Recipe.h"
#include "llvm/Support/Error.h"

namespace compiler_rl {

/// Has the greedy allocator follow \p All from now on, in the whole process.
/// A function without a recipe gets LLVM's own order, which the channel cannot
/// give. Fails on an LLVM that does not install the advisor's header.
llvm::Error adviseAllocator(const Recipes &All);

} // namespace compiler_rl

#endif
