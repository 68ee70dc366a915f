#pragma once

// Messages as lines of JSON. Each encoded line ends in a newline, and unknown fields are ignored.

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

/// Adds a job, or a row of its table, to an encoded overview: a long queue is too large to hold
/// twice.
void append_to_overview(std::string& line, const JobView& job);
void append_to_overview(std::string& line, const std::string& row);
Result<Overview> decode_overview(std::string line);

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
/// The same from a reply's line, which is not decoded: a long queue's would take too long.
Result<std::string> reply_to_json(std::string line);
std::string error_to_json(const Error& error);

}  // namespace gl::protocol
