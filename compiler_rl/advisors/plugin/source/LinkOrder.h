// The order of a ThinLTO link's modules, whichever thread meets them first.

#ifndef COMPILER_RL_LINKORDER_H
#define COMPILER_RL_LINKORDER_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/JSON.h"

namespace compiler_rl {

/// What to sort a module by: the position of its file among lld's arguments,
/// its offset in that file if it is an archive, and its name. Empty if the link
/// has one job, which meets the modules in their order anyway.
llvm::json::Array placeInLink(llvm::StringRef ModuleName);

} // namespace compiler_rl

#endif
