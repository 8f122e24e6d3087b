#include "Table.h"
#include "Names.h"
#include <map>
#include <vector>

using namespace llvm;

namespace compiler_rl {

static std::string pairKey(StringRef Caller, StringRef Callee) {
  return (Caller + Twine('\n') + Callee).str();
}

bool Table::read(const json::Value &Setting, json::Path Where) {
  std::vector<std::vector<std::string>> Rows;
  std::map<std::string, bool> Callees;
  json::ObjectMapper Mapper(Setting, Where);
  if (!Mapper || !Mapper.mapOptional("decisions", Rows) ||
      !Mapper.mapOptional("by_callee", Callees))
    return false;
  // The table may hold symbols, or source names that look like symbols.
  for (const std::vector<std::string> &Row : Rows) {
    if (Row.size() != 3 || Row[2].find_first_not_of("01") != StringRef::npos) {
      Where.field("decisions").report("expected [caller, callee, digits]");
      return false;
    }
    Decisions[pairKey(Row[0], Row[1])] = Row[2];
    Decisions.try_emplace(pairKey(sourceName(Row[0]), sourceName(Row[1])),
                          Row[2]);
  }
  for (const auto &[Callee, Inline] : Callees) {
    ByCallee[Callee] = Inline;
    ByCallee.try_emplace(sourceName(Callee), Inline);
  }
  const json::Value *Pairs = Setting.getAsObject()->get("forced");
  auto Add = [&](const json::Value &Element) {
    const json::Array *Pair = Element.getAsArray();
    if (!Pair || Pair->size() != 2)
      return false;
    std::optional<int64_t> Key = Pair->front().getAsInteger();
    std::optional<bool> Inline = Pair->back().getAsBoolean();
    if (Key && Inline)
      Forced[*Key] = *Inline;
    return Key && Inline;
  };
  if (!Pairs || (Pairs->getAsArray() && all_of(*Pairs->getAsArray(), Add)))
    return true;
  Where.field("forced").report("expected a list of [key, boolean]");
  return false;
}

std::optional<bool> Table::next(StringRef Caller, StringRef Callee,
                                Progress &Taken) const {
  std::string Key = pairKey(sourceName(Caller), sourceName(Callee));
  if (auto Row = Decisions.find(Key); Row != Decisions.end())
    if (size_t Index = Taken[Key]++; Index < Row->second.size())
      return Row->second[Index] == '1';
  if (auto Found = ByCallee.find(sourceName(Callee)); Found != ByCallee.end())
    return Found->second;
  return std::nullopt;
}

bool Table::force(int64_t Key, bool Wish) const {
  std::scoped_lock Lock(ForcedMutex);
  return Forced.try_emplace(Key, Wish).first->second;
}

} // namespace compiler_rl
