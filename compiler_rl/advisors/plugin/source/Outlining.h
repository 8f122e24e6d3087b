// Keeping the machine outliner out of functions whose code must stay in them.

#ifndef COMPILER_RL_OUTLINING_H
#define COMPILER_RL_OUTLINING_H

#include "Settings.h"
#include "llvm/IR/Module.h"

namespace compiler_rl {

void restrictOutlining(llvm::Module &M, const Settings &Config);

} // namespace compiler_rl

#endif
