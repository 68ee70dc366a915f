#include "daemon/notice_text.h"
#include "daemon/requests/requests.h"

namespace gl::daemon {
namespace {

void try_channels(Daemon& daemon, const std::shared_ptr<Connection>& client, std::string address) {
  if (address.empty()) address = daemon.notifier.address_of(client->peer().uid);
  if (address.empty()) address = daemon.config.admin_email;
  const auto reply = std::make_shared<protocol::NotifyTestReply>();
  std::vector<protocol::Delivery> deliveries;
  for (const Channel channel : {Channel::kEmail, Channel::kSlack, Channel::kWebhook}) {
    auto delivery = compose_delivery(daemon.config, {.kind = NoticeKind::kTest, .channel = channel},
                                     std::nullopt, address);
    if (!delivery.recipient.empty()) deliveries.push_back(std::move(delivery));
  }
  if (address.empty() && !daemon.config.mail.url.empty())
    reply->channels.push_back({"email", "there is no address to try; add --email ADDRESS"});
  const size_t expected = reply->channels.size() + deliveries.size();
  if (expected == 0) {
    return client->refuse({Code::kUsage,
                           "nothing to try; add --email ADDRESS, or set up [email], [slack] or "
                           "[webhook] in the configuration"});
  }
  if (deliveries.empty()) client->reply(protocol::encode_reply(*reply));
  for (const protocol::Delivery& delivery : deliveries) {
    daemon.notifier.attempt(
        delivery, [=, channel = delivery.channel](const protocol::DeliveryResult& result) {
          reply->channels.push_back({std::string(name_of(channel)), result.error});
          if (reply->channels.size() == expected) client->reply(protocol::encode_reply(*reply));
        });
  }
}

}  // namespace

void handle(const Call& call, const protocol::NotifyTestRequest& request) {
  if (const auto allowed = require_admin(call, "test notifications"); !allowed)
    return call.client.refuse(allowed.error());
  if (!request.email.empty() && !is_email_address(request.email))
    return call.client.refuse(bad_address(request.email));
  call.daemon.users.name(call.client.peer().uid);
  call.daemon.when_fresh(
      call.client, [&daemon = call.daemon, client = call.client.defer(), request](
                       const auto& /*freshness*/) { try_channels(daemon, client, request.email); });
}

}  // namespace gl::daemon
