// The functions of a module that will probably get the same machine code.

#ifndef COMPILER_RL_FAMILIES_H
#define COMPILER_RL_FAMILIES_H

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/IR/Module.h"
#include <cstdint>

namespace compiler_rl {

/// A link folds such functions into one, so they cost one body between them.
struct Family {
  uint64_t Hash = 0; ///< Of their code. It is the same in every module.
  int64_t Members = 1;
  double Calls = 0; ///< Of any member, counting once those in one family.
};

/// Made before any inlining, so that a family's members go on looking alike
/// while they are decided one after another.
class Families {
public:
  explicit Families(const llvm::Module &M);

  Family of(const llvm::Function &F) const;

private:
  llvm::StringMap<uint64_t> Hashes; ///< By name, as passes replace functions.
  llvm::DenseMap<uint64_t, Family> ByHash;
};

} // namespace compiler_rl

#endif
