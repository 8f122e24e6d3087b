// Finding functions that are equal, or equal but for some of their constants.

#ifndef COMPILER_RL_LIKENESS_H
#define COMPILER_RL_LIKENESS_H

#include "llvm/IR/Function.h"
#include <cstdint>
#include <vector>

namespace compiler_rl {

/// How far a function may differ from those that it is merged with.
enum class Leeway : uint8_t { None, Equal, Constants, Callees };

/// A function in an order that does not depend on the layout of its blocks. In
/// the walks of like functions, the elements at one index correspond.
struct Walk {
  llvm::Function *Whole;
  std::vector<llvm::Instruction *> Steps;
  std::vector<llvm::Use *> Slots; ///< The constants that may differ.
};

/// Whether nothing in \p F, or attached to it, depends on its being there once
/// and in a frame of its own.
bool canShareCode(const llvm::Function &F);

/// The sets of two or more \p Functions that differ only in their slots and in
/// hints, all in the order given.
std::vector<std::vector<Walk>>
findAlike(llvm::ArrayRef<llvm::Function *> Functions, Leeway Allowed);

/// Takes from \p Kept each attribute, flag and metadata that \p Other lacks.
void keepSharedHints(const Walk &Kept, const Walk &Other);

} // namespace compiler_rl

#endif
