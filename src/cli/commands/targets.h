// What the commands that change several jobs, and report on each, have in common.
#pragma once

#include <functional>

#include "client/endpoint.h"
#include "protocol/messages.h"
#include "term/output.h"

namespace gl::cli {

struct Targets {
  EndpointOptions endpoint;
  Strings ids;
  Strings flagged_ids;
  bool any_user = false;
  bool json = false;
  std::string if_none = "You have no active jobs";

  std::vector<Option> after(std::vector<Option> own) {
    own.push_back({"--job-id", "ID", "Another way to name a job", &flagged_ids});
    own.push_back({"--any-user", "", "As an admin, act on other users' jobs too", &any_user});
    own.push_back(json_option(json));
    return endpoint.after(std::move(own));
  }

  /// Unless a flag gave it, a command's value follows its ids. Returns whether there is one.
  bool take_last(OptionalText& value) {
    if (!value && ids.size() + flagged_ids.size() > 1 && !ids.empty()) {
      value = ids.back();
      ids.pop_back();
    }
    return value.has_value();
  }
};

/// Says what became of one job, as in "is held".
using DescribeOutcome = std::function<std::string(const protocol::JobOutcome&)>;

/// Sends the message, prints its outcomes, and returns the exit status.
int report_outcomes(const Targets& targets, const protocol::ClientMessage& message,
                    const DescribeOutcome& describe);

template <typename Message>
int send_and_report(Targets& targets, Message message, size_t least_ids,
                    const DescribeOutcome& describe) {
  targets.ids.insert(targets.ids.end(), targets.flagged_ids.begin(), targets.flagged_ids.end());
  const auto ids = parse_job_ids(targets.ids, least_ids);
  if (!ids) return report(ids.error(), targets.json);
  message.jobs = *ids;
  message.any_user = targets.any_user;
  return report_outcomes(targets, message, describe);
}

}  // namespace gl::cli
