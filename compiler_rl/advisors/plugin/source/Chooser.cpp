#include "Chooser.h"
#include "Generator.h"
#include "Shape.h"
#include "Survey.h"
#include <cmath>

using namespace llvm;

namespace compiler_rl {

constexpr StringLiteral AnswersAttribute = "compiler-rl-recipe";
/// Any trial takes about as long as one of a function of this many bytes more.
constexpr int64_t TrialOverhead = 60;

bool Chooser::read(const json::Value &Setting, json::Path Where) {
  json::ObjectMapper Mapper(Setting, Where);
  if (!Mapper || !Mapper.map("steps", Steps) ||
      !Mapper.map("least_doubt", LeastDoubt))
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

Chooser::Guess Chooser::guess(Function &F) const {
  std::vector<int64_t> Seen = survey(F);
  size_t First = Seen.size();
  Seen.resize(First + Steps.size());
  Guess Made;
  std::vector<float> Sureness;
  for (int64_t &IsAsked : drop_begin(Seen, First)) {
    IsAsked = 1;
    Scores Of = Net.evaluate(Seen);
    Made.Answers += Of[1] > Of[0] ? '1' : '0';
    Sureness.push_back(std::max(Of[0], Of[1]));
    IsAsked = 0;
  }
  if (!LeastDoubt)
    return Made;
  auto Work = static_cast<double>(Shape(F).Bytes + TrialOverhead);
  auto Enough = static_cast<float>(-std::log(*LeastDoubt * Work));
  for (auto [Step, Own] : enumerate(Sureness))
    if (Own < Enough)
      Made.Doubtful.push_back(Step);
  sort(Made.Doubtful, [&](size_t One, size_t Other) {
    return std::pair(Sureness[One], One) < std::pair(Sureness[Other], Other);
  });
  return Made;
}

/// Changes each of the \p Doubtful answers in turn, where real code shrinks.
static void settle(std::string &Answers, ArrayRef<size_t> Doubtful,
                   const Specimen &Of, Generator &Backend, const Recipes &All) {
  auto BytesWith = [&](StringRef Tried) {
    return Backend.bytes(Of, [&](Function &F, PassBuilder &Builder,
                                 FunctionAnalysisManager &FAM) {
      F.addFnAttr(AnswersAttribute, Tried);
      All.runPasses(*F.getParent(), Builder, FAM);
    });
  };
  std::optional<int64_t> Least = BytesWith(Answers);
  if (!Least)
    return;
  for (size_t Step : Doubtful) {
    std::string Tried = Answers;
    Tried[Step] = Tried[Step] == '1' ? '0' : '1';
    if (std::optional<int64_t> Bytes = BytesWith(Tried); Bytes && Bytes < Least)
      std::tie(Answers, Least) = std::pair(Tried, Bytes);
  }
}

void Chooser::choose(ArrayRef<Function *> Functions, const Recipes &All) const {
  std::unique_ptr<Generator> Backend;
  if (LeastDoubt && !Functions.empty())
    Backend = Generator::create(*Functions[0]);
  for (Function *F : Functions) {
    Guess Made = guess(*F);
    std::optional<Specimen> Taken;
    if (Backend && !Made.Doubtful.empty())
      Taken = Specimen::of(*F);
    if (Taken)
      settle(Made.Answers, Made.Doubtful, *Taken, *Backend, All);
    else // Several close calls together often lose.
      for (size_t Step : Made.Doubtful)
        Made.Answers[Step] = '0';
    if (is_contained(Made.Answers, '1'))
      F->addFnAttr(AnswersAttribute, Made.Answers);
  }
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
