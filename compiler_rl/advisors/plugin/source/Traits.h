// The properties of a function that give its code a meaning beyond its result.

#ifndef COMPILER_RL_TRAITS_H
#define COMPILER_RL_TRAITS_H

#include "llvm/IR/Function.h"
#include "llvm/Pass.h"

namespace compiler_rl {

/// The section that the source gives \p F, if any.
llvm::StringRef ownSection(const llvm::Function &F);

/// Whether it is naked or an interrupt handler, or was not compiled for size.
bool isSpecial(const llvm::Function &F);

/// Whether a shared library's user can replace it with code of another meaning.
/// LLVM inlines it all the same.
bool canBeInterposed(const llvm::Function &F, llvm::ThinOrFullLTOPhase Phase);

} // namespace compiler_rl

#endif
