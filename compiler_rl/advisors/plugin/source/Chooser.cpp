#include "Chooser.h"
#include "Survey.h"

using namespace llvm;

namespace compiler_rl {

constexpr StringLiteral AnswersAttribute = "compiler-rl-recipe";

bool Chooser::read(const json::Value &Setting, json::Path Where) {
  json::ObjectMapper Mapper(Setting, Where);
  if (!Mapper || !Mapper.map("steps", Steps))
    return false;
  std::vector<std::string> Offered = surveyedFeatures();
  for (const auto &[Feature, Own] : Steps) {
    Offered.push_back(Feature);
    if (!all_of(Own, [&](StringRef Step) { return Every.add(Step); }))
      return refuse(Where, "expected the steps of a recipe");
  }
  bool IsSound = Net.read(Setting, Where, Offered);
  if (!Net.missingFeatures().empty())
    return refuse(Where, "it reads features that the plugin does not supply");
  return IsSound;
}

bool Chooser::choose(Function &F) const {
  std::vector<int64_t> Seen = survey(F);
  size_t First = Seen.size();
  Seen.resize(First + Steps.size());
  std::string Answers;
  for (int64_t &IsAsked : drop_begin(Seen, First)) {
    IsAsked = 1;
    Scores Of = Net.evaluate(Seen);
    Answers += Of[1] > Of[0] ? '1' : '0';
    IsAsked = 0;
  }
  bool TakesAny = is_contained(Answers, '1');
  if (TakesAny)
    F.addFnAttr(AnswersAttribute, Answers);
  return TakesAny;
}

const Recipe *Chooser::of(const Function &F) const {
  StringRef Answers = F.getFnAttribute(AnswersAttribute).getValueAsString();
  if (Answers.empty())
    return nullptr;
  std::scoped_lock Holding(Lock);
  auto [Entry, IsNew] = ByAnswers.try_emplace(Answers.str());
  if (IsNew)
    for (auto [Answer, Own] : zip(Answers, make_second_range(Steps)))
      if (Answer == '1')
        for (StringRef Step : Own)
          Entry->second.add(Step);
  return &Entry->second;
}

} // namespace compiler_rl
