#include "Table.h"
#include "Names.h"
#include <vector>

using namespace llvm;

namespace compiler_rl {

static std::string pairKey(StringRef Caller, StringRef Callee) {
  return (Caller + Twine('\n') + Callee + Twine('\n')).str();
}

struct PremiseRow {
  std::string Stage, Callee;
  Premise Held;
};

static bool fromJSON(const json::Value &Value, PremiseRow &Into,
                     json::Path Where) {
  const json::Array *Row = Value.getAsArray();
  if (!Row || Row->size() != 5) {
    Where.report("expected [stage, callee, uses, instructions, stack]");
    return false;
  }
  return json::fromJSON((*Row)[0], Into.Stage, Where) &&
         json::fromJSON((*Row)[1], Into.Callee, Where) &&
         json::fromJSON((*Row)[2], Into.Held.Uses, Where) &&
         json::fromJSON((*Row)[3], Into.Held.Instructions, Where) &&
         json::fromJSON((*Row)[4], Into.Held.StackBytes, Where);
}

bool Table::read(const json::Value &Setting, json::Path Where) {
  std::vector<std::vector<std::string>> Rows;
  std::map<std::string, bool> Callees;
  std::vector<PremiseRow> PremiseRows;
  json::ObjectMapper Mapper(Setting, Where);
  if (!Mapper || !Mapper.mapOptional("decisions", Rows) ||
      !Mapper.mapOptional("by_callee", Callees) ||
      !Mapper.mapOptional("premises", PremiseRows) ||
      !Mapper.mapOptional("counts", Counts))
    return false;
  for (const PremiseRow &Row : PremiseRows)
    Premises[pairKey(Row.Stage, sourceName(Row.Callee))].widen(Row.Held);
  // The table may hold symbols, or source names that look like symbols.
  for (std::vector<std::string> &Row : Rows) {
    if (Row.size() == 3)
      Row.emplace_back();
    if (Row.size() != 4 || Row[2].find_first_not_of("01-") != StringRef::npos) {
      Where.field("decisions").report("expected [caller, callee, digits]");
      return false;
    }
    Decisions[pairKey(Row[0], Row[1]) + Row[3]] = Row[2];
    Decisions.try_emplace(
        pairKey(sourceName(Row[0]), sourceName(Row[1])) + Row[3], Row[2]);
  }
  for (const auto &[Callee, Inline] : Callees) {
    ByCallee[Callee] = Inline;
    ByCallee.try_emplace(sourceName(Callee), Inline);
  }
  return true;
}

std::optional<bool> Table::next(const Scope &In, StringRef Caller,
                                StringRef Callee, Progress &Met) const {
  std::string Pair = pairKey(sourceName(Caller), sourceName(Callee));
  auto Row = Decisions.find(Pair);
  if (Row == Decisions.end())
    Row = Decisions.find(Pair + In.key());
  if (Row == Decisions.end())
    Row = Decisions.find(Pair + In.Stage);
  if (Row != Decisions.end())
    if (size_t Index = Met[Pair]++;
        Index < Row->second.size() && Row->second[Index] != '-')
      return Row->second[Index] == '1';
  if (auto Found = ByCallee.find(sourceName(Callee)); Found != ByCallee.end())
    return Found->second;
  return std::nullopt;
}

bool Table::fits(const Scope &In, StringRef Callee, const Premise &Now) const {
  auto Found = Premises.find(pairKey(In.Stage, sourceName(Callee)));
  return Found == Premises.end() || Found->second.holdsFor(Now);
}

std::optional<int64_t> Table::countWhenTuned(const Scope &In) const {
  if (Counts)
    if (auto Found = Counts->find(In.key()); Found != Counts->end())
      return Found->second;
  return std::nullopt;
}

} // namespace compiler_rl
