#pragma once

#include "daemon/daemon.h"
#include "protocol/views.h"

namespace gl::daemon {

constexpr size_t kWholeLine = SIZE_MAX;

/// A job that is further back in the queue than `horizon` gets no place and no expected start.
protocol::JobView view_of(Daemon& daemon, const Job& job, size_t horizon = kWholeLine);

/// Every GPU, and the queued jobs followed by the running ones.
std::string encoded_overview(Daemon& daemon, const protocol::Freshness& freshness,
                             const protocol::OverviewRequest& request);

/// Without its place in the queue, or why it waits.
protocol::JobView plain_view_of(Daemon& daemon, const Job& job);
protocol::GpusEvent gpus_event(Daemon& daemon);

/// Starts looking up every user that an overview would name.
void look_up_users(Daemon& daemon);

}  // namespace gl::daemon
