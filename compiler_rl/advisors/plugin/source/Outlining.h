// Where the machine outliner runs, and which functions it must leave whole.

#ifndef COMPILER_RL_OUTLINING_H
#define COMPILER_RL_OUTLINING_H

#include "Settings.h"
#include "llvm/IR/Module.h"

namespace compiler_rl {

/// Has the outliner run on an x86-64 module, as it does on others at -Oz,
/// unless the command says whether it is to run. It leaves each that \p
/// IsSpared whole.
void requestOutlining(
    llvm::Module &M, llvm::function_ref<bool(const llvm::Function &)> IsSpared);

/// Whether this thread's last request was turned down. The option is global, so
/// another module of a ThinLTO link may have set it all the same.
bool refusesOutliner();

/// The bytes that a sequence must save in \p M, if outlining was requested.
std::optional<llvm::StringRef> outliningThreshold(const llvm::Module &M);

void restrictOutlining(llvm::Module &M, const Settings &Config);

} // namespace compiler_rl

#endif
