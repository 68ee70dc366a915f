#include "protocol/codec.h"

#include "protocol/dashboard_fields.h"
#include "protocol/fields.h"
#include "protocol/helper_fields.h"
#include "protocol/json_fields.h"
#include "protocol/stored_fields.h"

namespace gl::protocol {
namespace {

using Input = FieldReader::Input;

/// One object on a line, with the members that `fill` writes.
template <typename Fill>
std::string line_of(BadText bad_text, Fill fill, size_t expected_size = 0) {
  std::string line;
  line.reserve(expected_size);
  FieldWriter writer(line, bad_text);
  fill(writer);
  writer.close();
  line += '\n';
  return line;
}

template <typename Variant>
void write_tagged(FieldWriter& write, const char* tag, const Variant& variant) {
  std::visit(
      [&](const auto& message) {
        write(tag, std::string_view(std::decay_t<decltype(message)>::kName));
        write.add_members(message);
      },
      variant);
}

/// Indented, unless it is too long for anyone to read.
std::string for_people(std::string line) {
  if (line.size() <= size_t{64} * 1024) line = nlohmann::ordered_json::parse(line).dump(2) + "\n";
  return printable_json(std::move(line));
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
                "the field '{}' has the wrong type or value; see docs/developers/protocol.md",
                *field);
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
  return line_of(BadText::kAsBytes, [&](FieldWriter& write) {
    write("version", kVersion);
    write_tagged(write, "action", message);
  });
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
    return fail(Code::kBadRequest, "unknown action {}; see docs/developers/protocol.md",
                quoted_value(action));
  }
  return std::move(**message);
}

std::string encode_error(const Error& error) {
  return line_of(BadText::kReplace, [&](FieldWriter& write) {
    write("ok", false);
    write("error", error.message);
    write("code", error.code);
  });
}

template <typename Reply>
std::string encode_reply(const Reply& reply) {
  return line_of(BadText::kReplace, [&](FieldWriter& write) {
    write("ok", true);
    write.add_members(reply);
  });
}

template <typename Reply>
Result<Reply> decode_reply(std::string_view line) {
  const auto json = parse_answer(line);
  if (!json) return pass_on(json);
  return read_members<Reply>(*json);
}

std::string encode_overview(Overview machine, const Stream<JobView>& jobs) {
  const auto fill = [&](FieldWriter& write) {
    write("ok", true);
    machine_fields(write, machine);
    write("jobs", jobs);
  };
  return line_of(BadText::kReplace, fill, jobs.expected_count * 1024);
}

std::string encode_overview(Overview machine, const Stream<std::string>& rows) {
  const auto fill = [&](FieldWriter& write) {
    write("ok", true);
    fields(write, machine);
    write("table", rows);
  };
  return line_of(BadText::kReplace, fill, rows.expected_count * 256);
}

std::string encode_event(const Event& event) {
  return line_of(BadText::kAsBytes, [&](FieldWriter& write) {
    write("ok", true);
    write_tagged(write, "event", event);
  });
}

Result<std::optional<Event>> decode_event(std::string_view line) {
  const auto json = parse_answer(line);
  if (!json) return pass_on(json);
  std::string name;
  FieldReader read(*json);
  read("event", name);
  return read_tagged<Event>(*json, name);
}

template <typename Record>
std::string encode_record(const Record& record) {
  // What goes to people or to other programs must be text. The rest must come back as it was.
  constexpr bool kIsText =
      std::is_same_v<Record, SlackPayload> || std::is_same_v<Record, WebhookPayload> ||
      std::is_same_v<Record, Delivery> || std::is_same_v<Record, DeliveryResult>;
  const BadText bad_text = kIsText ? BadText::kReplace : BadText::kAsBytes;
  return line_of(bad_text, [&](FieldWriter& write) { write.add_members(record); });
}

template <typename Record>
Result<Record> decode_record(std::string_view line) {
  const auto json = parse_object(line);
  if (!json) return pass_on(json);
  return read_members<Record>(*json);
}

template <typename View>
std::string to_json(const View& view) {
  return for_people(
      line_of(BadText::kReplace, [&](FieldWriter& write) { write.add_members(view); }));
}

Result<std::string> reply_to_json(std::string line) {
  constexpr std::string_view kSuccess = R"({"ok":true,)";
  if (line.starts_with(kSuccess))
    return for_people(std::move(line.replace(0, kSuccess.size(), "{")) + "\n");
  const auto json = parse_answer(line);
  if (!json) return pass_on(json);
  return printable_json(line + "\n");
}

std::string error_to_json(const Error& error) {
  return for_people(line_of(BadText::kReplace, [&](FieldWriter& write) { write("error", error); }));
}

// ---- Replies

template std::string encode_reply(const Calendar&);
template Result<Calendar> decode_reply(std::string_view);
template std::string encode_reply(const Findings&);
template Result<Findings> decode_reply(std::string_view);
template std::string encode_reply(const GpusEvent&);
template Result<Granted> decode_reply(std::string_view);
template std::string encode_reply(const History&);
template Result<History> decode_reply(std::string_view);
template std::string encode_reply(const JobEvent&);
template Result<JobEvent> decode_reply(std::string_view);
template std::string encode_reply(const JobView&);
template Result<JobView> decode_reply(std::string_view);
template std::string encode_reply(const LeaseReply&);
template std::string encode_reply(const LeaseTable&);
template Result<LeaseTable> decode_reply(std::string_view);
template std::string encode_reply(const MachineReply&);
template Result<MachineReply> decode_reply(std::string_view);
template std::string encode_reply(const NotifyTestReply&);
template Result<NotifyTestReply> decode_reply(std::string_view);
template std::string encode_reply(const Outcomes&);
template Result<Outcomes> decode_reply(std::string_view);
template std::string encode_reply(const Overview&);
template Result<Overview> decode_reply(std::string_view);
template std::string encode_reply(const Past&);
template std::string encode_reply(const Plan&);
template std::string encode_reply(const Reading&);
template Result<Reading> decode_reply(std::string_view);
template std::string encode_reply(const Remarks&);
template Result<Remarks> decode_reply(std::string_view);
template std::string encode_reply(const RerunFailedReply&);
template Result<RerunFailedReply> decode_reply(std::string_view);
template std::string encode_reply(const SearchReply&);
template Result<SearchReply> decode_reply(std::string_view);
template std::string encode_reply(const SubmitReply&);
template Result<SubmitReply> decode_reply(std::string_view);
template std::string encode_reply(const UsageReport&);
template Result<UsageReport> decode_reply(std::string_view);
template std::string encode_reply(const UseSeries&);

// ---- What --json prints

template std::string to_json(const Calendar&);
template std::string to_json(const Findings&);
template std::string to_json(const History&);
template std::string to_json(const JobView&);
template std::string to_json(const JobsReport<JobView>&);
template std::string to_json(const JobsReport<RerunFailedReply>&);
template std::string to_json(const JobsReport<SubmitReply>&);
template std::string to_json(const LeaseTable&);
template std::string to_json(const NotifyTestReply&);
template std::string to_json(const OutcomesReport&);
template std::string to_json(const OwnGpus&);
template std::string to_json(const Remarks&);
template std::string to_json(const SubmitReply&);
template std::string to_json(const UsageReport&);

// ---- What is stored, or passed to a helper program

template std::string encode_record(const Context&);
template Result<Context> decode_record(std::string_view);
template std::string encode_record(const Delivery&);
template Result<Delivery> decode_record(std::string_view);
template std::string encode_record(const DeliveryResult&);
template Result<DeliveryResult> decode_record(std::string_view);
template std::string encode_record(const Downtime&);
template Result<Downtime> decode_record(std::string_view);
template std::string encode_record(const ExternalTasks&);
template Result<ExternalTasks> decode_record(std::string_view);
template std::string encode_record(const FileAccess&);
template Result<FileAccess> decode_record(std::string_view);
template std::string encode_record(const ForeignRun&);
template Result<ForeignRun> decode_record(std::string_view);
template std::string encode_record(const GpuTime&);
template Result<GpuTime> decode_record(std::string_view);
template std::string encode_record(const MeterReading&);
template Result<MeterReading> decode_record(std::string_view);
template std::string encode_record(const Outage&);
template Result<Outage> decode_record(std::string_view);
template std::string encode_record(const Promise&);
template Result<Promise> decode_record(std::string_view);
template std::string encode_record(const RunLengths&);
template Result<RunLengths> decode_record(std::string_view);
template std::string encode_record(const SlackPayload&);
template std::string encode_record(const SpawnOrder&);
template Result<SpawnOrder> decode_record(std::string_view);
template std::string encode_record(const UseSeries&);
template Result<UseSeries> decode_record(std::string_view);
template std::string encode_record(const UserGroups&);
template Result<UserGroups> decode_record(std::string_view);
template std::string encode_record(const WebhookPayload&);

}  // namespace gl::protocol
