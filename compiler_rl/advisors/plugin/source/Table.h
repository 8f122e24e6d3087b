// Decisions by the names of caller and callee: policy/table.py in C++.

#ifndef COMPILER_RL_TABLE_H
#define COMPILER_RL_TABLE_H

#include "Premises.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/JSON.h"
#include <map>
#include <optional>
#include <string>

namespace compiler_rl {

/// Which inliner a decision is for.
struct Scope {
  std::string Stage;  ///< "compile" or "link".
  std::string Source; ///< The module's source file, without its folder.

  std::string key() const { return Stage + " " + Source; }
};

class Table {
public:
  /// Reads the setting `table`. On a mistake it tells \p Where, and is false.
  bool read(const llvm::json::Value &Setting, llvm::json::Path Where);

  /// How many calls of each pair of functions one module has met.
  using Progress = llvm::StringMap<size_t>;

  /// The next decision about these two symbols, if the table has one.
  std::optional<bool> next(const Scope &In, llvm::StringRef Caller,
                           llvm::StringRef Callee, Progress &Met) const;

  bool hasPremises() const { return !Premises.empty(); }
  /// Whether the answers about \p Callee were made for what it is \p Now.
  bool fits(const Scope &In, llvm::StringRef Callee, const Premise &Now) const;

  /// Whether this is a stored result, and not an experiment of the search.
  bool isStored() const { return Counts.has_value(); }
  /// How many decisions the module took from the table when it was tuned.
  std::optional<int64_t> countWhenTuned(const Scope &In) const;

private:
  llvm::StringMap<std::string> Decisions; ///< By scope and pair: "01-0".
  llvm::StringMap<bool> ByCallee;
  llvm::StringMap<Premise> Premises; ///< By stage and callee.
  std::optional<std::map<std::string, int64_t>> Counts;
};

} // namespace compiler_rl

#endif
