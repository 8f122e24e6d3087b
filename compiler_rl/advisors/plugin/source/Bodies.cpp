#include "Bodies.h"
#include "Names.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"

using namespace llvm;

namespace compiler_rl {

std::vector<std::vector<size_t>> parametersOf(ArrayRef<const Walk *> Group) {
  std::vector<std::vector<size_t>> Parameters;
  std::map<std::vector<Value *>, size_t> Numbers;
  for (size_t Slot = 0; Slot < Group[0]->Slots.size(); ++Slot) {
    std::vector<Value *> Column;
    for (const Walk *Member : Group)
      Column.push_back(Member->Slots[Slot]->get());
    if (all_equal(Column))
      continue;
    auto [Number, IsNew] = Numbers.try_emplace(Column, Parameters.size());
    if (IsNew)
      Parameters.emplace_back();
    Parameters[Number->second].push_back(Slot);
  }
  return Parameters;
}

static bool isComparable(const GlobalValue &Symbol) {
  return !Symbol.hasGlobalUnnamedAddr() ||
         any_of(Symbol.users(), [](const User *Each) {
           return isa<GlobalAlias>(Each) &&
                  isComparable(*cast<GlobalAlias>(Each));
         });
}

bool hasComparableAddress(const Function &F) {
  return isComparable(F) && (!F.hasLocalLinkage() || F.hasAddressTaken());
}

static SmallVector<CallBase *> directCallsOf(Function &F) {
  SmallVector<CallBase *> Calls;
  for (Use &Each : F.uses())
    if (auto *Call = dyn_cast<CallBase>(Each.getUser());
        Call && Call->isCallee(&Each) && Call->getCalledFunction() == &F)
      Calls.push_back(Call);
  return Calls;
}

/// Has \p Old call \p Body instead, with \p More after its own arguments.
static void redirect(CallBase &Old, Function &Body, ArrayRef<Value *> More) {
  if (More.empty())
    return Old.setCalledOperand(&Body);
  SmallVector<Value *> Arguments(Old.args());
  append_range(Arguments, More);
  IRBuilder<> Builder(&Old);
  CallBase *New = nullptr;
  if (auto *Invoke = dyn_cast<InvokeInst>(&Old)) {
    New = Builder.CreateInvoke(&Body, Invoke->getNormalDest(),
                               Invoke->getUnwindDest(), Arguments);
  } else {
    New = Builder.CreateCall(&Body, Arguments);
    cast<CallInst>(New)->setTailCallKind(cast<CallInst>(Old).getTailCallKind());
  }
  New->setCallingConv(Old.getCallingConv());
  New->setAttributes(Old.getAttributes());
  New->removeFnAttr(Attribute::Memory);
  New->copyMetadata(Old);
  Old.replaceAllUsesWith(New);
  Old.eraseFromParent();
}

/// Moves the code of \p First into a function with further \p Parameters.
static Function &takeBody(const Walk &First,
                          ArrayRef<std::vector<size_t>> Parameters) {
  Function &F = *First.Whole;
  SmallVector<Type *> Types(F.getFunctionType()->params());
  for (const std::vector<size_t> &Slots : Parameters)
    Types.push_back(First.Slots[Slots[0]]->get()->getType());
  Function &Body = *Function::Create(
      FunctionType::get(F.getReturnType(), Types, /*isVarArg=*/false),
      GlobalValue::InternalLinkage, F.getAddressSpace());
  F.getParent()->getFunctionList().insert(F.getIterator(), &Body);
  Body.setCallingConv(F.getCallingConv());
  Body.setAttributes(F.getAttributes());
  Body.setPersonalityFn(F.hasPersonalityFn() ? F.getPersonalityFn() : nullptr);
  Body.setUnnamedAddr(GlobalValue::UnnamedAddr::Global);
  // One member may call another, and a variable may now come as an argument.
  Body.removeFnAttr(Attribute::NoRecurse);
  Body.removeFnAttr(Attribute::Memory);
  Body.copyMetadata(&F, 0);
  Body.splice(Body.begin(), &F);
  for (auto [Old, New] : zip(F.args(), Body.args()))
    Old.replaceAllUsesWith(&New);
  SmallVector<Value *> Own(
      make_pointer_range(drop_begin(Body.args(), F.arg_size())));
  for (auto [Slots, Argument] : zip(Parameters, Own))
    for (size_t Slot : Slots)
      First.Slots[Slot]->set(Argument);
  for (CallBase *Call : directCallsOf(F))
    if (Call->getFunction() == &Body)
      redirect(*Call, Body, Own);
  return Body;
}

static CallInst *makeThunk(Function &F, Function &Body,
                           ArrayRef<Value *> Constants) {
  F.dropAllReferences(); // Its blocks, its personality and its metadata go.
  IRBuilder<> Builder(BasicBlock::Create(F.getContext(), "", &F));
  SmallVector<Value *> Arguments(make_pointer_range(F.args()));
  append_range(Arguments, Constants);
  CallInst *Call = Builder.CreateCall(&Body, Arguments);
  Call->setTailCall();
  Call->setCallingConv(Body.getCallingConv());
  Call->setAttributes(Body.getAttributes().removeFnAttributes(F.getContext()));
  if (F.getReturnType()->isVoidTy())
    Builder.CreateRetVoid();
  else
    Builder.CreateRet(Call);
  return Call;
}

void Bodies::merge(ArrayRef<const Walk *> Group) {
  std::vector<std::vector<size_t>> Parameters = parametersOf(Group);
  std::vector<SmallVector<Value *>> Constants;
  for (const Walk *Member : Group) {
    keepSharedHints(*Group[0], *Member);
    SmallVector<Value *> &Own = Constants.emplace_back();
    for (const std::vector<size_t> &Slots : Parameters)
      Own.push_back(Member->Slots[Slots[0]]->get());
  }
  Function &Body = takeBody(*Group[0], Parameters);
  Origin Made;
  for (auto [Member, Own] : zip(Group, Constants)) {
    Function &F = *Member->Whole;
    if (F.getAlign().valueOrOne() > Body.getAlign().valueOrOne())
      Body.setAlignment(F.getAlign());
    if (const std::set<std::string> *Earlier = membersOf(F))
      Made.Members.insert(Earlier->begin(), Earlier->end());
    else
      Made.Members.insert(symbolOf(F).str());
    Forwards.push_back(makeThunk(F, Body, Own));
    Thunks.insert(&F);
  }
  Origins[&Body] = std::move(Made);
  for (const Walk *Member : Group)
    if (auto Found = Origins.find(Member->Whole); Found != Origins.end()) {
      Member->Whole->setName(*Found->second.Members.begin() + ".thunk");
      Found->second.Members.clear();
    }
}

void Bodies::dropThunks(function_ref<bool(const Function &)> Absorbs) {
  for (CallInst *Forward : std::exchange(Forwards, {})) {
    Function &Thunk = *Forward->getFunction();
    Function &Body = *Forward->getCalledFunction();
    SmallVector<Value *> Constants(
        drop_begin(Forward->args(), Thunk.arg_size()));
    Thunk.removeDeadConstantUsers();
    if (Thunk.hasLocalLinkage() && (Constants.empty() || Absorbs(Thunk)))
      for (CallBase *Call : directCallsOf(Thunk))
        redirect(*Call, Body, Constants);
    if (Thunk.hasLocalLinkage() && Thunk.use_empty())
      erase(Thunk, Body);
    // One member can have the body's own address, and still be told apart.
    else if (Constants.empty() &&
             !(hasComparableAddress(Thunk) && isComparable(Body)))
      replace(Thunk, Body);
  }
}

void Bodies::replace(Function &Thunk, Function &Body) {
  if (hasComparableAddress(Thunk))
    Body.setUnnamedAddr(GlobalValue::UnnamedAddr::None);
  Constant *Stand = &Body;
  if (!Thunk.hasLocalLinkage()) {
    auto *Alias = GlobalAlias::create(Thunk.getLinkage(), "", &Body);
    Alias->setVisibility(Thunk.getVisibility());
    Alias->setUnnamedAddr(Thunk.getUnnamedAddr());
    Alias->setDSOLocal(true);
    Alias->takeName(&Thunk);
    Stand = Alias;
  }
  Thunk.replaceAllUsesWith(Stand);
  erase(Thunk, Body);
}

void Bodies::erase(Function &Thunk, Function &Body) {
  std::set<std::string> &Gone = Origins[&Body].Gone;
  if (auto Found = Origins.find(&Thunk); Found != Origins.end()) {
    Gone.merge(Found->second.Gone);
    Origins.erase(Found);
  } else if (Thunk.hasName()) {
    Gone.insert(symbolOf(Thunk).str());
  }
  Thunks.erase(&Thunk);
  Thunk.eraseFromParent();
}

const std::set<std::string> *Bodies::membersOf(const Function &F) const {
  auto Found = Origins.find(&F);
  return Found == Origins.end() ? nullptr : &Found->second.Members;
}

void Bodies::addSymbols(Module &M) {
  SmallVector<GlobalValue *> Aliases;
  for (Function &F : M) {
    auto Found = Origins.find(&F);
    if (Found == Origins.end())
      continue;
    std::vector<std::string> Symbols;
    for (const std::string &Member : Found->second.Members)
      Symbols.push_back(Member + MergedSuffix.str());
    append_range(Symbols, Found->second.Gone);
    if (Symbols.empty())
      continue;
    F.setName(Symbols[0]);
    for (const std::string &Symbol : drop_begin(Symbols)) {
      Aliases.push_back(GlobalAlias::create(F.getLinkage(), Symbol, &F));
      Aliases.back()->setUnnamedAddr(GlobalValue::UnnamedAddr::Global);
    }
  }
  if (!Aliases.empty())
    appendToCompilerUsed(M, Aliases);
}

} // namespace compiler_rl
