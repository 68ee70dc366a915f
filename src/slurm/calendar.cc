#include "slurm/calendar.h"

#include <algorithm>
#include <map>

#include "slurm/tools.h"

namespace gl::slurm {

Result<protocol::Calendar> calendar() {
  const auto text = ask({"scontrol", "--oneliner", "show", "reservation"});
  if (!text) return pass_on(text);
  protocol::Calendar calendar;
  for (const std::string& line : split(*text, "\n")) {
    std::map<std::string, std::string> values;
    for (const std::string& word : split(line, " ")) {
      const size_t equals = word.find('=');
      if (equals != std::string::npos && !word.ends_with("=(null)"))
        values.try_emplace(word.substr(0, equals), word.substr(equals + 1));
    }
    const auto from = to_integer<int64_t>(values["StartTime"]);
    const auto until = to_integer<int64_t>(values["EndTime"]);
    if (!from || !until) continue;
    calendar.bookings.push_back({.name = values["ReservationName"],
                                 .user = values[values.contains("Users") ? "Users" : "Accounts"],
                                 .has_begun = values["State"] == "ACTIVE",
                                 .from = std::chrono::seconds(*from),
                                 .until = std::chrono::seconds(*until),
                                 .nodes = values["Nodes"]});
  }
  std::stable_sort(calendar.bookings.begin(), calendar.bookings.end(),
                   [](const auto& a, const auto& b) { return a.from < b.from; });
  return calendar;
}

}  // namespace gl::slurm
