// Decisions by the names of caller and callee: tune/table.py in C++.

#ifndef COMPILER_RL_TABLE_H
#define COMPILER_RL_TABLE_H

#include "llvm/ADT/StringMap.h"
#include "llvm/Support/JSON.h"
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

namespace compiler_rl {

class Table {
public:
  /// Reads the setting `table`. On a mistake it tells \p Where, and is false.
  bool read(const llvm::json::Value &Setting, llvm::json::Path Where);

  /// How many decisions of each list one module has taken.
  using Progress = llvm::StringMap<size_t>;

  /// The next decision about these two symbols, if the table has one.
  std::optional<bool> next(llvm::StringRef Caller, llvm::StringRef Callee,
                           Progress &Taken) const;

  /// The first answer that this process gave under \p Key, which is \p Wish if
  /// there was none. Modules that begin alike must be answered alike.
  bool force(int64_t Key, bool Wish) const;

private:
  llvm::StringMap<std::string> Decisions; ///< By caller and callee: "0110".
  llvm::StringMap<bool> ByCallee;
  mutable std::mutex ForcedMutex;
  mutable std::unordered_map<int64_t, bool> Forced;
};

} // namespace compiler_rl

#endif
