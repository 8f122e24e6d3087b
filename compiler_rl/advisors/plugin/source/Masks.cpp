#include "Masks.h"
#include "llvm/ADT/BitVector.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Operator.h"
#include "llvm/IR/PatternMatch.h"
#include <deque>
#include <optional>

using namespace llvm;

namespace compiler_rl {

namespace {

/// What a value may be. A foreign one comes from code that is out of sight.
enum class Form : uint8_t { Foreign, Bit, Mask };

/// A place in memory. All elements of an array that is indexed count as one.
using Cell = std::pair<const Value *, int64_t>;

} // namespace

/// Bounds the search in a recursion that moves its pointer.
constexpr int64_t LargestOffset = 512;

static bool isWideInteger(const Value &V) {
  return V.getType()->isIntOrIntVectorTy() &&
         V.getType()->getScalarSizeInBits() > 1;
}

static std::optional<Form> formOfSource(const Value &V, const DataLayout &DL) {
  using namespace PatternMatch;
  if (const APInt *A, *B;
      match(&V, m_Select(m_Value(), m_APInt(A), m_APInt(B))) &&
      (A->isZero() || B->isZero()) && (*A | *B).isMask() && (*A | *B).uge(0xFF))
    return Form::Mask;
  unsigned FreeBits =
      V.getType()->getScalarSizeInBits() - ComputeNumSignBits(&V, DL);
  if (FreeBits > 1)
    return std::nullopt;
  return FreeBits ? Form::Bit : Form::Mask;
}

/// Whether \p I would become a select if its operand were known to be \p Of.
static bool appliesMask(const Instruction &I, Form Of) {
  switch (I.getOpcode()) {
  case Instruction::And:
    return Of == Form::Mask || !isa<Constant>(I.getOperand(1));
  case Instruction::Or:
    return Of == Form::Mask;
  case Instruction::Mul:
    return Of != Form::Foreign || !isa<Constant>(I.getOperand(1));
  default:
    return false;
  }
}

/// What \p I makes of an operand, unless that is neither a bit nor a mask.
static std::optional<Form> formAfter(const Instruction &I, Form Of) {
  using namespace PatternMatch;
  if (I.getType()->isIntOrIntVectorTy(1) || I.getType()->isPointerTy())
    return std::nullopt;
  if (match(&I, m_Neg(m_Value())) || match(&I, m_Add(m_Value(), m_AllOnes())))
    return Form::Mask;
  if (I.isBitwiseLogicOp() || match(&I, m_Add(m_Value(), m_One())) ||
      match(&I, m_Sub(m_One(), m_Value())) ||
      (I.isShift() && Of == Form::Mask) ||
      isa<ZExtInst, SExtInst, TruncInst, BitCastInst, FreezeInst, PHINode,
          SelectInst, InsertValueInst, ExtractValueInst, InsertElementInst,
          ExtractElementInst, ShuffleVectorInst>(I))
    return Of;
  return std::nullopt;
}

static Cell cellOf(const Value *Pointer, const DataLayout &DL) {
  int64_t Offset = 0;
  // Unreachable code may have a cycle of addresses.
  for (int Steps = 0; Steps < 8 && isa<GEPOperator>(Pointer); ++Steps) {
    const auto *Step = cast<GEPOperator>(Pointer);
    APInt Known(DL.getIndexTypeSizeInBits(Step->getType()), 0);
    if (Step->accumulateConstantOffset(DL, Known) && Known.isSignedIntN(32))
      Offset += Known.getSExtValue();
    Pointer = Step->getPointerOperand();
  }
  return {Pointer, Offset};
}

/// Null for a global.
static const Function *ownerOf(const Value *V) {
  if (const auto *I = dyn_cast<Instruction>(V))
    return I->getFunction();
  const auto *Parameter = dyn_cast<Argument>(V);
  return Parameter ? Parameter->getParent() : nullptr;
}

/// The parameter that \p Passed becomes, if the callee's body is known.
static const Argument *parameterOf(const CallBase &Call, const Use &Passed) {
  const Function *Callee = Call.getCalledFunction();
  if (!Callee || Callee->isDeclaration() ||
      Passed.getOperandNo() >= Callee->arg_size())
    return nullptr;
  return Callee->getArg(Passed.getOperandNo());
}

static SmallVector<const CallBase *> callsOf(const Function &F) {
  SmallVector<const CallBase *> Calls;
  for (const User *Each : F.users())
    if (const auto *Call = dyn_cast<CallBase>(Each))
      if (Call->getCalledFunction() == &F)
        Calls.push_back(Call);
  return Calls;
}

namespace {

/// The graph of all that booleans flow into.
class MaskFlow {
public:
  enum Extent : uint8_t { OneFunction, WholeModule, PartOfProgram };

  MaskFlow(const Module &M, Extent Seen) : DL(M.getDataLayout()), Seen(Seen) {}

  void addSources(const Function &F) {
    for (const Argument &Each : F.args())
      addSource(Each, Seen == OneFunction || !F.hasLocalLinkage());
    for (const Instruction &I : instructions(F)) {
      if (const auto *Load = dyn_cast<LoadInst>(&I)) {
        if (!Load->isVolatile() && isWideInteger(I))
          Loads[cellOf(Load->getPointerOperand(), DL)].push_back(Load);
      } else if (const auto *Call = dyn_cast<CallBase>(&I)) {
        addCall(*Call);
      } else if (I.isShift() || I.getOpcode() == Instruction::And ||
                 isa<CastInst, SelectInst, PHINode>(I)) {
        addSource(I, /*IsForeign=*/false);
      }
    }
  }

  /// Follows the sources forward, and then the sinks back to them.
  StringSet<> solve() {
    for (Current = 0; Current < Nodes.size(); ++Current) {
      const Node &Of = Nodes[Current];
      if (Of.Kind == InRegister)
        followValue(Of);
      else
        followMemory(Of);
    }
    BitVector IsLive(Nodes.size());
    while (!Sinks.empty()) {
      unsigned Index = Sinks.pop_back_val();
      if (IsLive[Index])
        continue;
      IsLive.set(Index);
      const Function *To = ownerOf(Nodes[Index].At.first);
      for (unsigned Earlier : Nodes[Index].From) {
        Sinks.push_back(Earlier);
        if (const Function *From = ownerOf(Nodes[Earlier].At.first);
            From != To) {
          addFound(From);
          addFound(To);
        }
      }
    }
    return std::move(Found);
  }

private:
  /// What a callee inherits need not go back up: its caller has it already.
  enum Storage : uint8_t { InRegister, Stored, Inherited };

  struct Node {
    Cell At;
    Form Is;
    Storage Kind;
    SmallVector<unsigned, 2> From;
  };

  void addFound(const Function *F) {
    if (F)
      Found.insert(F->getName());
  }

  void addSource(const Value &V, bool IsForeign) {
    if (!isWideInteger(V))
      return;
    if (std::optional<Form> Is = formOfSource(V, DL))
      nodeFor({&V, 0}, *Is, InRegister);
    else if (IsForeign && Seen != WholeModule)
      nodeFor({&V, 0}, Form::Foreign, InRegister);
  }

  void addCall(const CallBase &Call) {
    const Function *Callee = Call.getCalledFunction();
    if (!Callee || Callee->isIntrinsic())
      return;
    addSource(Call, Seen == OneFunction || Callee->isDeclaration());
    for (const Use &Passed : Call.args())
      if (const Argument *Parameter = parameterOf(Call, Passed);
          Parameter && Passed->getType()->isPointerTy()) {
        auto [Base, Offset] = cellOf(Passed, DL);
        Parameters[Base].push_back({Parameter, Offset});
      }
  }

  Node &nodeFor(Cell At, Form Is, Storage Kind) {
    auto [Entry, IsNew] = Indices.try_emplace(
        {At, static_cast<unsigned>(Is), Kind}, Nodes.size());
    if (IsNew)
      Nodes.push_back({At, Is, Kind, {}});
    return Nodes[Entry->second];
  }

  void flowTo(Cell At, Form Is, Storage Kind = InRegister) {
    if (!isa<Argument>(At.first) ||
        (At.second >= 0 && At.second < LargestOffset))
      nodeFor(At, Is, Kind).From.push_back(Current);
  }

  void followValue(const Node &Of) {
    for (const Use &Each : Of.At.first->uses()) {
      const auto &I = *cast<Instruction>(Each.getUser());
      if (appliesMask(I, Of.Is)) {
        Sinks.push_back(Current);
        if (Of.Is == Form::Mask || (Of.Is == Form::Bit && Seen == OneFunction))
          addFound(I.getFunction());
      }
      if (const auto *Store = dyn_cast<StoreInst>(&I)) {
        if (!Store->isVolatile() && Of.Is != Form::Foreign)
          flowTo(cellOf(Store->getPointerOperand(), DL), Of.Is, Stored);
      } else if (const auto *Call = dyn_cast<CallBase>(&I)) {
        followArgument(*Call, Each, Of.Is);
      } else if (isa<ReturnInst>(I)) {
        followResult(*I.getFunction(), Of.Is);
      } else if (std::optional<Form> Next = formAfter(I, Of.Is)) {
        flowTo({&I, 0}, *Next);
      }
    }
  }

  void followArgument(const CallBase &Call, const Use &Passed, Form Is) {
    const Function *Callee = Call.getCalledFunction();
    if (Seen == OneFunction || !Callee || Callee->isIntrinsic())
      return;
    if (const Argument *Parameter = parameterOf(Call, Passed))
      flowTo({Parameter, 0}, Is);
    else if (!Callee->isVarArg())
      leaveModule(Is);
  }

  void followResult(const Function &F, Form Is) {
    if (Seen == OneFunction)
      return;
    for (const CallBase *Call : callsOf(F))
      flowTo({Call, 0}, Is);
    if (!F.hasLocalLinkage())
      leaveModule(Is);
  }

  void leaveModule(Form Is) {
    if (Seen == PartOfProgram && Is != Form::Foreign)
      Sinks.push_back(Current);
  }

  void followMemory(const Node &Of) {
    auto [Base, Offset] = Of.At;
    for (const LoadInst *Load : Loads.lookup(Of.At))
      flowTo({Load, 0}, Of.Is);
    if (Seen == OneFunction)
      return;
    for (auto [Parameter, Start] : Parameters.lookup(Base))
      flowTo({Parameter, Offset - Start}, Of.Is, Inherited);
    if (const auto *Parameter = dyn_cast<Argument>(Base);
        Parameter && Of.Kind == Stored)
      for (const CallBase *Call : callsOf(*Parameter->getParent())) {
        Cell Passed = cellOf(Call->getArgOperand(Parameter->getArgNo()), DL);
        flowTo({Passed.first, Passed.second + Offset}, Of.Is, Stored);
      }
  }

  const DataLayout &DL;
  Extent Seen;
  DenseMap<Cell, SmallVector<const LoadInst *, 2>> Loads;
  /// By an object: the parameters that point into it, and at which offset.
  DenseMap<const Value *, SmallVector<Cell, 2>> Parameters;
  DenseMap<std::tuple<Cell, unsigned, unsigned>, unsigned> Indices;
  std::deque<Node> Nodes; ///< They stay in place while it grows.
  unsigned Current = 0;
  SmallVector<unsigned> Sinks;
  StringSet<> Found;
};

} // namespace

StringSet<> findMaskFunctions(const Module &M, bool BeforeLink) {
  MaskFlow Flow(M,
                BeforeLink ? MaskFlow::PartOfProgram : MaskFlow::WholeModule);
  for (const Function &F : M)
    if (!F.isDeclaration())
      Flow.addSources(F);
  return Flow.solve();
}

bool hasMaskArithmetic(const Function &F) {
  MaskFlow Flow(*F.getParent(), MaskFlow::OneFunction);
  Flow.addSources(F);
  return !Flow.solve().empty();
}

} // namespace compiler_rl
