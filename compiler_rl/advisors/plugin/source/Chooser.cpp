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
/// Rounds of trials take the steps with this share of the least doubt.
constexpr double RoundsDoubt = 1.0 / 30;
constexpr int64_t MostRounds = 3;

/// What a trial of \p F costs, in bytes of code.
static int64_t workOf(Function &F) { return Shape(F).Bytes + TrialOverhead; }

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
  auto Enough = [Work = static_cast<double>(workOf(F))](double Doubt) {
    return static_cast<float>(-std::log(Doubt * Work));
  };
  for (auto [Step, Own] : enumerate(Sureness)) {
    if (Own < Enough(*LeastDoubt))
      Made.Doubtful.push_back(Step);
    if (Own < Enough(*LeastDoubt * RoundsDoubt))
      Made.Plausible.push_back(Step);
  }
  sort(Made.Doubtful, [&](size_t One, size_t Other) {
    return std::pair(Sureness[One], One) < std::pair(Sureness[Other], Other);
  });
  return Made;
}

namespace {

/// Changes the answers for one function, wherever its real code then shrinks.
class Descent {
public:
  Descent(std::string &Answers, const Specimen &Of, Generator &Backend,
          const Recipes &All)
      : Answers(Answers), Of(Of), Backend(Backend), All(All),
        Least(bytesWith(Answers)) {}

  void tryInTurn(ArrayRef<size_t> Steps) {
    for (size_t Step : Steps)
      if (std::optional<int64_t> Bytes = improvedBy(Step))
        std::tie(Answers, Least) = std::pair(flipping(Step), Bytes);
  }

  /// A small gain often shuts out a large one, so each is first tried alone.
  void tryBestFirst(ArrayRef<size_t> Steps, int64_t Rounds) {
    // After a round without a gain, all that the next one asks is known.
    for (int64_t Round = 0; Round < Rounds; ++Round) {
      std::vector<std::pair<int64_t, size_t>> Wins;
      for (size_t Step : Steps)
        if (std::optional<int64_t> Bytes = improvedBy(Step))
          Wins.emplace_back(*Bytes, Step);
      sort(Wins);
      tryInTurn(to_vector(make_second_range(Wins)));
    }
  }

private:
  std::string flipping(size_t Step) const {
    std::string Tried = Answers;
    Tried[Step] = Tried[Step] == '1' ? '0' : '1';
    return Tried;
  }

  std::optional<int64_t> improvedBy(size_t Step) {
    if (!Least)
      return std::nullopt;
    std::optional<int64_t> Bytes = bytesWith(flipping(Step));
    return Bytes < Least ? Bytes : std::nullopt;
  }

  std::optional<int64_t> bytesWith(StringRef Tried) {
    auto [Entry, IsNew] = Known.try_emplace(Tried);
    if (IsNew)
      Entry->second = Backend.bytes(Of, [&](Function &F, PassBuilder &Builder,
                                            FunctionAnalysisManager &FAM) {
        F.addFnAttr(AnswersAttribute, Tried);
        All.runPasses(*F.getParent(), Builder, FAM);
      });
    return Entry->second;
  }

  std::string &Answers;
  const Specimen &Of;
  Generator &Backend;
  const Recipes &All;
  StringMap<std::optional<int64_t>> Known;
  std::optional<int64_t> Least; ///< Nothing if the back end refuses it.
};

} // namespace

void Chooser::choose(ArrayRef<Function *> Functions, const Recipes &All,
                     int64_t Allowance) const {
  std::unique_ptr<Generator> Backend;
  if (LeastDoubt && !Functions.empty())
    Backend = Generator::create(*Functions[0]);
  int64_t Work = 1;
  for (Function *F : Functions)
    Work += Allowance ? workOf(*F) : 0;
  int64_t Rounds = std::min(Allowance / Work, MostRounds);
  for (Function *F : Functions) {
    Guess Made = guess(*F);
    std::optional<Specimen> Taken;
    if (Backend && !(Rounds ? Made.Plausible : Made.Doubtful).empty())
      Taken = Specimen::of(*F);
    if (!Taken) // Several close calls together often lose.
      for (size_t Step : Made.Doubtful)
        Made.Answers[Step] = '0';
    else if (Descent Trials(Made.Answers, *Taken, *Backend, All); Rounds)
      Trials.tryBestFirst(Made.Plausible, Rounds);
    else
      Trials.tryInTurn(Made.Doubtful);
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
