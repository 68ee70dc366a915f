#include "cli/commands/commands.h"
#include "cli/commands/targets.h"
#include "term/output.h"

namespace gl::cli {
namespace {

int hold_or_release(const Strings& arguments, Syntax syntax, bool release) {
  Targets targets;
  syntax.options = targets.after({});
  syntax.operands = &targets.ids;
  if (const auto status = parse_arguments(syntax, arguments)) return *status;
  return send_and_report(targets, protocol::HoldRequest{.release = release}, 1,
                         [release](const protocol::JobOutcome& /*outcome*/) {
                           return release ? "is released" : "is held";
                         });
}

}  // namespace

int hold_command(const Strings& arguments) {
  return hold_or_release(
      arguments,
      {"hold", "[OPTIONS] ID...",
       "Keep queued jobs, or the queued tasks of a sweep, from starting. They keep their place.",
       "hold 12"},
      false);
}

int release_command(const Strings& arguments) {
  return hold_or_release(
      arguments, {"release", "[OPTIONS] ID...", "Let held jobs start.", "release 12"}, true);
}

}  // namespace gl::cli
