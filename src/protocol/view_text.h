// How a job reads in `status` and in messages. The daemon and the clients both write these texts.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "protocol/views.h"

namespace gl::protocol {

/// "3.9 in use, peak 4.0, 4 booked (0-3)"; empty if nothing is known.
std::string processors_text(const JobView& job);
std::string host_memory_text(const JobView& job);

/// What `status` shows of a job, as printable cells with tabs between them. A `brief` row, for a
/// terminal, leaves out what the filled-in command says as well.
std::string status_row(const JobView& job, Duration now, bool brief = false);
/// How long until then, to no more precision than is of use: "45s", "12m", "3h20m".
std::string time_until(Duration moment, Duration now);
/// "3 processes (python, raylet)".
std::string describe_processes(const Strings& names);
/// "2h5m promised", "12m estimated", or nothing.
std::string start_cell(const Expectation& expected, Duration now);

enum StatusColumn {
  kIdCell,
  kUserCell,
  kStateCell,
  kGpusCell,
  kTimeCell,
  kStartCell,
  kCommandCell,
  kReasonCell,
  kCellCount
};
std::array<std::string_view, kCellCount> cells_of(std::string_view row);

}  // namespace gl::protocol
