#include "cli/commands/commands.h"
#include "client/daemon_link.h"
#include "os/clock.h"
#include "term/output.h"
#include "term/table.h"
#include "term/times.h"

namespace gl::cli {
namespace {

/// A spreadsheet runs a cell that begins like a formula, even in quotes.
std::string csv_cell(const std::string& text) {
  const std::string shown = printable(text);
  const size_t first = shown.find_first_not_of(' ');
  const bool formula = first != std::string::npos &&
                       std::string_view("=+-@").find(shown[first]) != std::string_view::npos;
  std::string cell = formula ? "\"'" : "\"";
  for (const char c : shown) cell.append(c == '"' ? 2 : 1, c);
  return cell + "\"";
}

/// The cells that say what a row is about, each with its heading.
std::vector<std::pair<const char*, std::string>> names_in(const protocol::UsageRow& row,
                                                          Grouping by) {
  if (by == Grouping::kGpu)
    return {{"gpu", row.gpu ? std::to_string(*row.gpu) : ""}, {"uuid", row.uuid.value_or("")}};
  if (by == Grouping::kAgent)
    return {{"user", row.user.value_or("")}, {"agent", row.agent.value_or("")}};
  return {{"user", row.user.value_or("")}};
}

std::string as_csv(const protocol::UsageReport& usage) {
  std::string text =
      join(names_in({}, usage.by), ",", [](const auto& name) { return name.first; }) +
      ",held_h,busy_h,jobs,failures,mean_wait_s\n";
  for (const protocol::UsageRow& row : usage.rows) {
    text += formatted(
        "{},{:.6f},{:.6f},{},{},{}\n",
        join(names_in(row, usage.by), ",", [](const auto& name) { return csv_cell(name.second); }),
        row.held_h, row.busy_h, row.jobs, row.failures,
        row.mean_wait ? formatted("{:.3f}", static_cast<double>(row.mean_wait->count()) / 1000)
                      : "");
  }
  return text;
}

std::string as_table(const protocol::UsageReport& usage) {
  const std::string title = formatted("since {}{}", local_time(usage.since, "%F %R"),
                                      usage.simulated ? ", on simulated GPUs" : "");
  if (usage.rows.empty()) return formatted("No job has run {}.\n", title);
  Table table;
  const auto add = [&](Strings cells, const Strings& figures) {
    cells.insert(cells.end(), figures.begin(), figures.end());
    table.add_row(std::vector<std::string_view>(cells.begin(), cells.end()));
  };
  add(usage.by == Grouping::kGpu     ? Strings{"GPU", "UUID"}
      : usage.by == Grouping::kAgent ? Strings{"USER", "AGENT"}
                                     : Strings{"USER"},
      {"HELD", "BUSY", "USE", "JOBS", "FAILED", "MEAN WAIT"});
  for (const protocol::UsageRow& row : usage.rows) {
    Strings names;
    for (const auto& [heading, value] : names_in(row, usage.by))
      names.push_back(value.empty() ? "-" : value);
    add(names, {formatted("{:.2f}", row.held_h), formatted("{:.2f}", row.busy_h),
                row.held_h > 0 ? formatted("{:.0f}%", 100 * row.busy_h / row.held_h) : "-",
                std::to_string(row.jobs), std::to_string(row.failures),
                row.mean_wait ? format_duration(*row.mean_wait) : "-"});
  }
  return formatted("GPU-hours {}\n{}", title, table.render());
}

}  // namespace

int usage_command(const Strings& arguments) {
  EndpointOptions endpoint;
  OptionalText since;
  OptionalText by;
  bool csv = false;
  bool json = false;
  const Syntax syntax{
      .command = "usage",
      .synopsis = "[OPTIONS]",
      .about =
          "Report the GPU-hours that were held, how many of them were really busy, waits and "
          "failures.",
      .examples = "usage\nusage --since 30d --by agent\nusage --since 2027-01-01 --by gpu --csv",
      .options =
          endpoint.after({{"--since", "TIME", "How long ago, or a date (default 7d)", &since},
                          {"--by", "user|agent|gpu", "What a row is of (default user)", &by},
                          {"--csv", "", "Print CSV", &csv},
                          json_option(json)})};
  if (const auto status = parse_arguments(syntax, arguments)) return *status;
  const auto grouping = from_name<Grouping>(by.value_or("user"));
  if (!grouping || grouping == Grouping::kTime)
    return report({Code::kUsage, formatted("--by {} is not a choice; use user, agent or gpu",
                                           quoted_value(by.value_or("")))},
                  json);
  if (csv && json)
    return report({Code::kUsage, "--csv and --json are both given; choose one"}, json);
  const auto from = parse_past_time(since.value_or("7d"), os::wall_time());
  const auto usage =
      from ? ask_daemon<protocol::UsageReport>(endpoint, protocol::UsageRequest{*from, *grouping})
           : pass_on(from);
  if (!usage) return report(usage.error(), json);
  return print(json ? protocol::to_json(*usage) : csv ? as_csv(*usage) : as_table(*usage));
}

}  // namespace gl::cli
