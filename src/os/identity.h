#pragma once

#include "base/error.h"
#include "model/context.h"
#include "os/fd.h"

namespace gl::os {

/// The user, groups and resource limits of the process at the other end.
Result<Identity> identify_peer(const Fd& socket);

/// Its groups, the primary one first.
std::vector<uint32_t> groups_of_peer(const Fd& socket);

/// A pidfd of the process that connected; empty if it has gone.
Fd peer_pidfd(const Fd& socket);

/// What confines that process and not the caller, such as "another mount namespace"; empty if
/// nothing does. What cannot be checked counts as confinement.
std::string confinement_of(int pid);

/// As `confinement_of`, but without `no_new_privs`: only what changes how the process sees users
/// and files.
std::string container_of(int pid);

/// Takes on the identity for good. Without root, only the limits change.
Result<> become(const Identity& identity);

}  // namespace gl::os
