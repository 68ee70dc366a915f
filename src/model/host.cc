#include "model/host.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"

namespace gl {

std::string format_ram(Bytes size) {
  const auto megabytes = static_cast<double>(size) / 1e6;
  if (megabytes < 999.5) return formatted("{:.0f} MB", megabytes);
  return formatted("{:g} GB", std::round(megabytes / 100) / 10);
}

std::string describe(const HostAmount& amount) {
  Strings parts;
  if (amount.cpus > 0) parts.push_back(counted(amount.cpus, "processor"));
  if (amount.ram > 0) parts.push_back(format_ram(amount.ram) + " of host memory");
  return join(parts, " and ");
}

Cores parse_cores(std::string_view text) {
  Cores cores;
  for (const std::string& range : split(text, ", \n")) {
    const size_t dash = range.find('-');
    const int first = to_integer<int>(range.substr(0, dash)).value_or(-1);
    const int last = to_integer<int>(range.substr(dash + 1)).value_or(-1);
    if (first < 0 || last < first || last >= kMostCores || std::ssize(cores) >= kMostCores)
      return {};
    for (int core = first; core <= last; ++core) cores.push_back(core);
  }
  return cores;
}

std::string format_cores(Cores cores) {
  std::sort(cores.begin(), cores.end());
  Strings ranges;
  for (size_t first = 0, last = 0; first < cores.size(); first = ++last) {
    while (last + 1 < cores.size() && cores[last + 1] - 1 <= cores[last]) ++last;
    ranges.push_back(cores[first] == cores[last] ? std::to_string(cores[first])
                                                 : formatted("{}-{}", cores[first], cores[last]));
  }
  return join(ranges, ",");
}

}  // namespace gl
