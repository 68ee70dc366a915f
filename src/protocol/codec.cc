#include "protocol/codec.h"

#include "protocol/fields.h"
#include "protocol/json_fields.h"

namespace gl::protocol {
namespace {

using Input = FieldReader::Input;

std::string line_of(const Json& json, int indent = -1) {
  // Commands and names need not be UTF-8.
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + "\n";
}

template <typename Message>
Json with_members(Json object, const Message& message) {
  FieldWriter(object).add_members(message);
  return object;
}

template <typename Variant>
std::string encode_tagged(Json object, const char* tag, const Variant& variant) {
  return std::visit(
      [&](const auto& message) {
        object[tag] = std::decay_t<decltype(message)>::kName;
        return line_of(with_members(std::move(object), message));
      },
      variant);
}

Result<Input> parse_object(std::string_view line) {
  Input json = Input::parse(line, nullptr, false);
  if (!json.is_object()) {
    return fail(Code::kBadRequest, "{} is not a JSON object; send one object on each line",
                quoted_value(line));
  }
  return json;
}

template <typename Message>
Result<Message> read_members(const Input& json) {
  Message message;
  FieldReader reader(json);
  fields(reader, message);
  if (const auto& field = reader.bad_field()) {
    return fail(Code::kBadRequest,
                "the field '{}' has the wrong type or value; see docs/protocol.md", *field);
  }
  return message;
}

/// The alternative of `Variant` that has this name; nothing if none has.
template <typename Variant, size_t Index = 0>
Result<std::optional<Variant>> read_tagged(const Input& json, const std::string& name) {
  if constexpr (Index == std::variant_size_v<Variant>) {
    return std::optional<Variant>();
  } else {
    using Message = std::variant_alternative_t<Index, Variant>;
    if (name != Message::kName) return read_tagged<Variant, Index + 1>(json, name);
    auto message = read_members<Message>(json);
    if (!message) return pass_on(message);
    return std::optional<Variant>(std::move(*message));
  }
}

Result<Input> parse_answer(std::string_view line) {
  auto json = parse_object(line);
  if (!json) return json;
  bool ok = false;
  Error error{Code::kInternal, "the answer has neither a result nor an error"};
  FieldReader read(*json);
  read("ok", ok);
  if (ok) return json;
  read("code", error.code);
  read("error", error.message);
  return Failure(error);
}

}  // namespace

std::string encode_request(const ClientMessage& message) {
  return encode_tagged({{"version", kVersion}}, "action", message);
}

Result<ClientMessage> decode_request(std::string_view line) {
  const auto json = parse_object(line);
  if (!json) return pass_on(json);
  std::string action;
  int version = kVersion;
  FieldReader read(*json);
  read("action", action);
  read("version", version);
  if (action.empty() || read.bad_field()) {
    return fail(Code::kBadRequest,
                "a request needs a text 'action', and any 'version' must be a number");
  }
  if (version > kVersion) {
    return fail(Code::kBadRequest,
                "the request is in protocol version {} and this daemon speaks {}; upgrade and "
                "restart the daemon",
                version, kVersion);
  }
  auto message = read_tagged<ClientMessage>(*json, action);
  if (!message) return pass_on(message);
  if (!*message) {
    return fail(Code::kBadRequest, "unknown action {}; see docs/protocol.md", quoted_value(action));
  }
  return std::move(**message);
}

std::string encode_error(const Error& error) {
  return line_of(
      {{"ok", false}, {"error", error.message}, {"code", std::string(name_of(error.code))}});
}

template <typename Reply>
std::string encode_reply(const Reply& reply) {
  return line_of(with_members({{"ok", true}}, reply));
}

template <typename Reply>
Result<Reply> decode_reply(std::string_view line) {
  const auto json = parse_answer(line);
  if (!json) return pass_on(json);
  return read_members<Reply>(*json);
}

std::string encode_event(const Event& event) {
  return encode_tagged({{"ok", true}}, "event", event);
}

Result<std::optional<Event>> decode_event(std::string_view line) {
  const auto json = parse_answer(line);
  if (!json) return pass_on(json);
  std::string name;
  FieldReader read(*json);
  read("event", name);
  return read_tagged<Event>(*json, name);
}

template <typename View>
std::string to_json(const View& view) {
  return line_of(with_members(Json::object(), view), 2);
}

std::string error_to_json(const Error& error) {
  Json object = Json::object();
  object["error"] = with_members(Json::object(), error);
  return line_of(object, 2);
}

template std::string encode_reply(const JobView&);
template std::string encode_reply(const KillReply&);
template std::string encode_reply(const LeaseReply&);
template std::string encode_reply(const LeaseTable&);
template std::string encode_reply(const MachineReply&);
template std::string encode_reply(const Overview&);
template std::string encode_reply(const Reading&);

template Result<JobView> decode_reply(std::string_view);
template Result<KillReply> decode_reply(std::string_view);
template Result<LeaseTable> decode_reply(std::string_view);
template Result<MachineReply> decode_reply(std::string_view);
template Result<Overview> decode_reply(std::string_view);
template Result<Reading> decode_reply(std::string_view);

template std::string to_json(const JobView&);
template std::string to_json(const KillReport&);
template std::string to_json(const LeaseTable&);
template std::string to_json(const Overview&);
template std::string to_json(const OwnGpus&);

}  // namespace gl::protocol
