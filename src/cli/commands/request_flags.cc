#include "cli/commands/request_flags.h"

#include "os/signal_names.h"
#include "term/times.h"

namespace gl::cli {
namespace {

/// The values of one field, as they would be typed after its flag.
template <typename T>
Strings typed_values(std::string_view field, const T& value) {
  if constexpr (std::is_same_v<T, std::string>) {
    return {value};
  } else if constexpr (std::is_same_v<T, Strings>) {
    return field == "ids" || field == "within" ? Strings{join(value, ",")} : value;
  } else if constexpr (std::is_same_v<T, std::vector<JobId>>) {
    return {comma_list(value)};
  } else if constexpr (std::is_same_v<T, Duration>) {
    return {field.ends_with("_at") ? local_time(value, "%FT%T") : format_duration(value)};
  } else if constexpr (std::is_enum_v<T>) {
    return {std::string(name_of(value))};
  } else if constexpr (std::is_same_v<T, Bytes>) {
    if (value % 1'000'000'000 == 0) return {formatted("{}GB", value / 1'000'000'000)};
    if (value % kGiB == 0) return {formatted("{}GiB", value / kGiB)};
    return {formatted("{}MiB", (value + kMiB - 1) / kMiB)};
  } else if constexpr (std::is_integral_v<T>) {
    return {std::to_string(value)};
  } else {
    return value ? typed_values(field, *value) : Strings();
  }
}

}  // namespace

std::string as_flags(const JobRequest& request) {
  Strings words;
  each_given_field(request, [&]<typename T>(std::string_view field, const T& value) {
    // These have no flags of their own.
    for (const char* skipped :
         {"command", "arguments", "shell", "directory", "warn_before_s", "commands", "commit",
          "uncommitted", "python", "warn_target", "slurm_labels", "after_failure"}) {
      if (field == skipped) return;
    }
    // `scontrol show job` has the options of a batch script, and its variables are Slurm's.
    if (field.starts_with("batch") || (field == "variables" && !request.spec.slurm_labels.empty()))
      return;
    Strings values = typed_values(field, value);
    if (const Warning& warning = request.spec.warning; field == "warn_signal") {
      values = {formatted("{}@{}", os::signal_name(warning.signal).value_or(values.front()),
                          format_duration(warning.before))};
    }
    for (const std::string& typed : values) {
      words.push_back(flag_for(field));
      if (!std::is_same_v<T, bool> && field != "within" && field != "snapshot")
        words.push_back(typed);
    }
  });
  return shell_words(words);
}

}  // namespace gl::cli
