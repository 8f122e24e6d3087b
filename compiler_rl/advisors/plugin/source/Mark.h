// The line that tells the link what a compile did. advisors/marks.py finds it.

#ifndef COMPILER_RL_MARK_H
#define COMPILER_RL_MARK_H

#include "Departures.h"
#include "llvm/IR/Module.h"

namespace compiler_rl {

/// Puts it where it stands in the output as plain bytes, and is never loaded.
/// \p InBitcode says that the output is bitcode for LTO, and not an object.
void addMark(llvm::Module &M, llvm::StringRef Policy, const Departures &Made,
             llvm::ArrayRef<std::string> WithRecipes, bool InBitcode);

} // namespace compiler_rl

#endif
