#pragma once

// Messages as lines of JSON. Each encoded line ends in a newline, and unknown fields are ignored.

#include <functional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "protocol/messages.h"

namespace gl::protocol {

std::string encode_request(const ClientMessage& message);
Result<ClientMessage> decode_request(std::string_view line);

std::string encode_error(const Error& error);

/// Defined for the replies and views.
template <typename Reply>
std::string encode_reply(const Reply& reply);

/// The reply, or the error that the daemon sent in its place.
template <typename Reply>
Result<Reply> decode_reply(std::string_view line);

/// A list whose items are made as they are written: a long queue is too large to hold twice.
template <typename Item>
struct Stream {
  using Take = std::function<void(const Item&)>;
  size_t expected_count = 0;
  std::function<void(const Take&)> produce;
};

/// The overview of `machine` with these jobs, or with these rows as its table.
std::string encode_overview(Overview machine, const Stream<JobView>& jobs);
std::string encode_overview(Overview machine, const Stream<std::string>& rows);

std::string encode_event(const Event& event);

/// Nothing for an event of a later release.
Result<std::optional<Event>> decode_event(std::string_view line);

/// For a Context, and for what passes between the daemon and its helpers.
template <typename Record>
std::string encode_record(const Record& record);
template <typename Record>
Result<Record> decode_record(std::string_view line);

/// What --json prints.
template <typename View>
std::string to_json(const View& view);
/// What --json prints, made from a reply's line without decoding it, which is slow for a long
/// queue.
Result<std::string> reply_to_json(std::string line);
std::string error_to_json(const Error& error);

}  // namespace gl::protocol
