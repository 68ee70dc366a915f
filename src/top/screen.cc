#include "top/screen.h"

#include <clocale>

#include "os/clock.h"
#include "os/process.h"
#include "term/table.h"
#include "top/log_text.h"

#define NCURSES_NOMACROS
#include <curses.h>

#include "protocol/view_text.h"

namespace gl::top {
namespace {

enum Colour : short { kPlain, kGreen, kCyan, kYellow, kRed };

void put(int row, std::string_view text, int attributes = 0) {
  const auto width = static_cast<size_t>(COLS);
  std::string line = shorten(printable(text), width);
  line.append(width - display_width(line), ' ');
  ::wattrset(stdscr, attributes);
  ::mvwaddstr(stdscr, row, 0, line.c_str());
}

int colour_of(GpuState state) {
  return COLOR_PAIR(state == GpuState::kFree                                     ? kGreen
                    : state == GpuState::kLeased                                 ? kCyan
                    : state == GpuState::kOutside || state == GpuState::kDrained ? kYellow
                                                                                 : kRed);
}

std::string bar(double share) {
  const int width = COLS >= 110 ? 20 : 10;
  const int full = std::clamp(static_cast<int>(share * width + 0.99), 0, width);
  return formatted("[{}{}]", std::string(full, '|'), std::string(width - full, ' '));
}

std::string gpu_line(const protocol::GpuView& gpu, const protocol::Overview& overview) {
  const auto used = static_cast<double>(gpu.memory_used_mib.value_or(0));
  const auto total = static_cast<double>(gpu.memory_mib.value_or(0));
  Strings holders;
  for (const protocol::JobView& job : overview.jobs) {
    if (std::count(gpu.jobs.begin(), gpu.jobs.end(), job.id) > 0)
      holders.push_back(formatted("{} {}", job.id, job.user));
  }
  if (gpu.idle >= std::chrono::minutes(1))
    holders.push_back("idle " + format_duration(gpu.idle.value_or(Duration())));
  if (!gpu.reason.empty()) holders.push_back(gpu.reason);
  return formatted("{:>3} {} {:>3.0f}/{:<3.0f}G {} {:>4} {:<7} {}", gpu.names.index,
                   bar(total > 0 ? used / total : 0), used / 1024, total / 1024,
                   bar(gpu.utilization.value_or(0) / 100.0),
                   gpu.utilization ? formatted("{}%", *gpu.utilization) : "-", name_of(gpu.state),
                   join(holders, ", "));
}

/// Returns the next row.
int draw_gpus(const protocol::Overview& overview, int row) {
  const size_t room = std::max(LINES / 2 - 2, 1);
  const size_t bar_width = bar(0).size();
  put(row++,
      formatted("GPU {:<{}} {:<{}} STATE   USED BY", "MEMORY", bar_width + 9, "UTILISATION",
                bar_width + 5),
      A_BOLD);
  for (size_t i = 0; i < std::min(room, overview.gpus.size()); ++i)
    put(row++, gpu_line(overview.gpus[i], overview), colour_of(overview.gpus[i].state));
  if (overview.gpus.size() > room)
    put(row++, formatted("    and {} more; enlarge the window", overview.gpus.size() - room));
  return row + 1;
}

void draw_jobs(const Scene& scene, int row) {
  const auto& jobs = scene.overview.jobs;
  const auto chosen = std::find_if(jobs.begin(), jobs.end(),
                                   [&](const auto& job) { return job.id == scene.selected; });
  if (chosen == jobs.end()) return put(row, "No jobs.");
  const int room = std::max(LINES - row - 3, 1);
  const int position = static_cast<int>(chosen - jobs.begin());
  const int first = position / room * room;
  cli::Table table;
  const auto add_row = [&table](std::vector<std::string_view> cells, std::string_view cpus,
                                std::string_view ram) {
    // In a narrow window they would leave no room for the command.
    if (COLS >= 100) cells.insert(cells.begin() + protocol::kTimeCell, {cpus, ram});
    table.add_row(cells);
  };
  add_row({"JOB", "USER", "STATE", "GPUS", "TIME", "STARTS IN", "COMMAND"}, "CPUS", "RAM");
  for (int i = first; i < std::min<int>(first + room, jobs.size()); ++i) {
    protocol::JobView job = jobs[i];
    job.user = shorten(printable(job.user), 12);
    const std::string text = protocol::status_row(job, os::wall_time());
    const auto cells = protocol::cells_of(text);
    const std::string cpus = job.host.cpus_used ? formatted("{:.1f}", *job.host.cpus_used) : "";
    const std::string ram = job.host.ram_used_mib ? format_ram(*job.host.ram_used_mib * kMiB) : "";
    add_row({cells.begin(), cells.begin() + protocol::kReasonCell}, cpus, ram);
  }
  int line = first - 1;
  for (const std::string& text : split(table.render(), "\n")) {
    put(row++, text, line < first ? A_BOLD : line == position ? A_REVERSE : A_NORMAL);
    ++line;
  }
  const protocol::JobHostView& host = chosen->host;
  if (!chosen->reason.empty()) {
    put(LINES - 2, formatted("Job {}: {}", chosen->id, chosen->reason), COLOR_PAIR(kYellow));
  } else if (host.cpus_used && host.ram_used_mib) {
    put(LINES - 2, formatted("Job {}: {:.1f} processors (peak {:.1f}), {} of host memory (peak {})",
                             chosen->id, *host.cpus_used, host.peak_cpus_used.value_or(0),
                             format_ram(*host.ram_used_mib * kMiB),
                             format_ram(host.peak_ram_mib.value_or(0) * kMiB)));
  }
}

}  // namespace

Screen::Screen() {
  (void)std::setlocale(LC_CTYPE, "");
  ::initscr();
  ::cbreak();
  ::noecho();
  ::keypad(stdscr, true);
  ::nodelay(stdscr, true);
  ::curs_set(0);
  ::set_escdelay(50);
  if (os::environment_value("NO_COLOR") || ::start_color() == ERR) return;
  ::use_default_colors();
  for (const auto& [pair, colour] : {std::pair{kGreen, COLOR_GREEN},
                                     {kCyan, COLOR_CYAN},
                                     {kYellow, COLOR_YELLOW},
                                     {kRed, COLOR_RED}})
    ::init_pair(pair, static_cast<short>(colour), -1);
}

Screen::~Screen() { ::endwin(); }

std::optional<int> Screen::next_key() {
  const int key = ::wgetch(stdscr);
  if (key == ERR) return std::nullopt;
  return key == KEY_UP ? 'k' : key == KEY_DOWN ? 'j' : key == KEY_ENTER ? '\n' : key;
}

void Screen::draw(const Scene& scene) {
  const protocol::Overview& overview = scene.overview;
  ::werase(stdscr);
  const auto running =
      std::count_if(overview.jobs.begin(), overview.jobs.end(),
                    [](const auto& job) { return job.state == JobState::kRunning; });
  put(0,
      formatted("gpu-lease: {}, {} running, {} queued",
                counted(overview.gpus.size(), overview.simulated ? "simulated GPU" : "GPU"),
                running, overview.queued),
      A_BOLD);
  put(1,
      !scene.last_error.empty()
          ? scene.last_error
          : overview.freshness.reason.value_or(overview.last_error.value_or("")),
      COLOR_PAIR(kRed));
  if (scene.log) {
    put(2,
        formatted("The end of job {}'s {}", scene.selected,
                  scene.log_is_errors ? "errors" : "output"),
        A_BOLD);
    const Strings lines = log_lines(*scene.log, COLS);
    const size_t shown = std::min<size_t>(lines.size(), std::max(LINES - 4, 0));
    for (size_t i = 0; i < shown; ++i)
      put(3 + static_cast<int>(i), lines[lines.size() - shown + i]);
  } else {
    draw_jobs(scene, draw_gpus(overview, 2));
  }
  put(LINES - 1,
      !scene.prompt.empty() ? scene.prompt
      : scene.log           ? "l output   e errors   Esc back   q quit"
                            : "Up/Down choose   l output   e errors   x kill   q quit",
      A_REVERSE);
  ::wrefresh(stdscr);
}

}  // namespace gl::top
