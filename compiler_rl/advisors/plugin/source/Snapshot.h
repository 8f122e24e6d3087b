// Keeping what the optimiser made of a module, so that the search can try many
// recipes without running the optimiser again.

#ifndef COMPILER_RL_SNAPSHOT_H
#define COMPILER_RL_SNAPSHOT_H

#include "llvm/IR/Module.h"
#include "llvm/Support/Error.h"

namespace compiler_rl {

bool hasSnapshot(const llvm::Module &M, llvm::StringRef Folder);

/// Replaces \p M with its snapshot in \p Folder, or saves it there if there is
/// none yet.
llvm::Error restoreOrSave(llvm::Module &M, llvm::StringRef Folder);

} // namespace compiler_rl

#endif
