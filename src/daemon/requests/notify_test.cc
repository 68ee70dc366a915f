#include "daemon/report/notice_text.h"
#include "daemon/requests/requests.h"

namespace gl::daemon {
namespace {

void try_channels(const Examining& with, const Call& call, std::string address) {
  const std::shared_ptr<Connection>& client = call.client;
  if (address.empty()) address = with.notifier.address_of(client->peer().uid);
  if (address.empty()) address = call.config.admin_email;
  const auto reply = std::make_shared<protocol::NotifyTestReply>();
  std::vector<protocol::Delivery> deliveries;
  for (const Channel channel : {Channel::kEmail, Channel::kSlack, Channel::kWebhook}) {
    auto delivery = compose_delivery(call.config, {.kind = NoticeKind::kTest, .channel = channel},
                                     std::nullopt, address);
    if (!delivery.recipient.empty()) deliveries.push_back(std::move(delivery));
  }
  if (address.empty() && !call.config.mail.url.empty())
    reply->channels.push_back({"email", "there is no address to try; add --email ADDRESS"});
  const size_t expected = reply->channels.size() + deliveries.size();
  if (expected == 0) {
    return client->refuse({Code::kUsage,
                           "nothing to try; add --email ADDRESS, or set up [email], [slack] or "
                           "[webhook] in the configuration"});
  }
  if (deliveries.empty()) client->reply(protocol::encode_reply(*reply));
  for (const protocol::Delivery& delivery : deliveries) {
    with.notifier.attempt(
        delivery, [=, channel = delivery.channel](const protocol::DeliveryResult& result) {
          reply->channels.push_back({std::string(name_of(channel)), result.error});
          if (reply->channels.size() == expected) client->reply(protocol::encode_reply(*reply));
        });
  }
}

}  // namespace

Result<> handle(const Examining& with, const Call& call,
                const protocol::NotifyTestRequest& request) {
  if (auto allowed = call.require_admin("test notifications"); !allowed) return allowed;
  if (!request.email.empty() && !is_email_address(request.email))
    return Failure(bad_address(request.email));
  with.users.name(call.uid());
  with.readings.when_fresh(*call.client, [&with, call, request](const auto& /*freshness*/) {
    try_channels(with, call, request.email);
  });
  return {};
}

}  // namespace gl::daemon
