#include "protocol/search_words.h"

#include <algorithm>

#include "protocol/task_text.h"

namespace gl::protocol {

Result<SearchWords> SearchWords::parse(std::string_view text) {
  constexpr size_t kLongestText = 1000;
  constexpr size_t kMostWords = 50;
  if (text.size() > kLongestText)
    return fail(Code::kUsage, "a search may have {} bytes, and this one has {}; shorten it",
                kLongestText, text.size());
  SearchWords parsed;
  for (const std::string& word : split(lower(text), " \t\r\n")) {
    const bool is_marked = word.starts_with('#');
    const auto id = to_integer<JobId>(std::string_view(word).substr(is_marked ? 1 : 0));
    const std::string before = parsed.empty() ? "" : parsed.words_.back().text;
    const bool follows_noun = id && (before == "job" || before == "sweep");
    if (follows_noun) parsed.words_.pop_back();
    parsed.words_.push_back({follows_noun || (is_marked && id) ? "" : word, id});
  }
  if (parsed.words_.size() > kMostWords)
    return fail(Code::kUsage, "a search may have {} words, and this one has {}; shorten it",
                kMostWords, parsed.words_.size());
  return parsed;
}

bool SearchWords::names(JobId id) const {
  return std::any_of(words_.begin(), words_.end(), [id](const Word& one) { return one.id == id; });
}

bool SearchWords::match(const Searchable& job) const {
  std::string text;
  return std::all_of(words_.begin(), words_.end(), [&](const Word& word) {
    if (word.id == job.id || word.text.empty()) return word.id == job.id;
    if (text.empty()) {
      const auto cut = [](std::string_view part) { return part.substr(0, kLongestCommandText); };
      text = lower(formatted("{} {} {} {} {} {} {} {}", job.user, job.agent, name_of(job.state),
                             job.held ? "held" : "", job.preemptible ? "preemptible" : "",
                             cut(with_task_filled(job.name, job.id, job.task)),
                             cut(with_task_filled(job.command, job.id, job.task)),
                             cut(join(job.task.params, " "))));
    }
    return text.find(word.text) != std::string::npos;
  });
}

}  // namespace gl::protocol
