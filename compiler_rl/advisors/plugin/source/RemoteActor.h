// Asking another process, in the wire format of LLVM's channel.

#ifndef COMPILER_RL_REMOTEACTOR_H
#define COMPILER_RL_REMOTEACTOR_H

#include "Actor.h"

namespace compiler_rl {

/// Opens the FIFOs Base.out and Base.in, and sends the header. Other threads
/// wait here until the actor is destroyed, so that modules do not interleave.
/// If Base.in is an ordinary file, it holds the replies, and nothing is sent.
llvm::Expected<std::unique_ptr<Actor>>
connectRemoteActor(const std::string &Base, FeatureSet Set);

} // namespace compiler_rl

#endif
