// The steps of recipes that steer the back end, one function at a time.

#ifndef COMPILER_RL_BACKEND_H
#define COMPILER_RL_BACKEND_H

#include "Recipe.h"
#include "llvm/IR/OptBisect.h"
#include <memory>

namespace compiler_rl {

/// Call it once, before any back end is set up.
llvm::Error prepareBackend(const Recipes &All);

/// The steps apply to \p M for as long as the result lives.
std::unique_ptr<llvm::OptPassGate> steerBackend(llvm::Module &M,
                                                const Recipes &All);

} // namespace compiler_rl

#endif
