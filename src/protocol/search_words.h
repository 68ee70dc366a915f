#pragma once

#include "model/job.h"

namespace gl::protocol {

/// What a search looks at in a job.
struct Searchable {
  JobId id = 0;
  JobState state = JobState::kQueued;
  std::string_view user;
  std::string_view agent;
  std::string_view name;
  std::string_view command;
  const Task& task;
  bool held = false;
  bool preemptible = false;
};

/// A job matches if each word is its id, or is part of its user, agent, state, name, command or
/// parameters, in either case. "#12", "job 12" and "sweep 12" are an id and nothing else.
class SearchWords {
 public:
  SearchWords() = default;
  static Result<SearchWords> parse(std::string_view text);

  [[nodiscard]] bool empty() const { return words_.empty(); }
  [[nodiscard]] bool names(JobId id) const;
  [[nodiscard]] bool match(const Searchable& job) const;

 private:
  struct Word {
    std::string text;  ///< Empty if it can only be an id.
    std::optional<JobId> id;
  };

  std::vector<Word> words_;
};

}  // namespace gl::protocol
