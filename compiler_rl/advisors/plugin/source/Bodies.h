// Giving like functions one body, and leading their callers to it.

#ifndef COMPILER_RL_BODIES_H
#define COMPILER_RL_BODIES_H

#include "Likeness.h"
#include "llvm/ADT/SmallPtrSet.h"
#include <map>
#include <set>
#include <string>

namespace compiler_rl {

/// The slots that differ in \p Group, by the parameter that they become. Slots
/// that always have the same constant share one.
std::vector<std::vector<size_t>>
parametersOf(llvm::ArrayRef<const Walk *> Group);

/// Whether the program can tell the address of \p F from another function's.
bool hasComparableAddress(const llvm::Function &F);

/// The merged bodies of one module. Each is local, so the link cannot replace
/// it, and a function that the link can see keeps its symbol and all its uses.
class Bodies {
public:
  /// Every member becomes a *thunk*, which only calls the new body. The
  /// walks of other functions stay valid.
  void merge(llvm::ArrayRef<const Walk *> Group);

  /// Does without the new thunks where it can. Those with constants to pass
  /// stay, unless \p Absorbs says that their callers should pass them.
  void dropThunks(llvm::function_ref<bool(const llvm::Function &)> Absorbs);

  bool isThunk(const llvm::Function &F) const { return Thunks.contains(&F); }

  /// The names of the functions whose code \p F is, or null if it is its own.
  const std::set<std::string> *membersOf(const llvm::Function &F) const;

  /// Gives each body the symbol NAME.joint for each member, and the symbols of
  /// those that are gone. Debuggers and the size model read them.
  void addSymbols(llvm::Module &M);

private:
  struct Origin {
    std::set<std::string> Members, Gone;
  };

  void replace(llvm::Function &Thunk, llvm::Function &Body);
  void erase(llvm::Function &Thunk, llvm::Function &Body);

  std::map<const llvm::Function *, Origin> Origins;
  llvm::SmallPtrSet<const llvm::Function *, 8> Thunks;
  std::vector<llvm::CallInst *> Forwards; ///< One in each new thunk.
};

} // namespace compiler_rl

#endif
