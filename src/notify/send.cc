#include "notify/send.h"

#include <curl/curl.h>
#include <fcntl.h>
#include <sys/wait.h>

#include <array>
#include <memory>

#include "notify/mail_text.h"
#include "os/files.h"
#include "os/pipe.h"
#include "os/process.h"
#include "os/spawn.h"

namespace gl::notify {
namespace {

using protocol::Delivery;
using protocol::DeliveryResult;

constexpr long kTimeoutSeconds = 30;

class Transfer {
 public:
  explicit Transfer(const std::string& url) {
    set(CURLOPT_URL, url.c_str());
    set(CURLOPT_TIMEOUT, kTimeoutSeconds);
    set(CURLOPT_ERRORBUFFER, error_.data());
    set(
        CURLOPT_WRITEFUNCTION,
        +[](char* /*data*/, size_t size, size_t count, void* /*unused*/) { return size * count; });
  }

  template <typename Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(handle_.get(), option, value);
  }

  /// For the option that takes a list, which here has one item.
  void set_list(CURLoption option, const std::string& item) {
    list_.reset(curl_slist_append(nullptr, item.c_str()));
    set(option, list_.get());
  }

  template <typename Value>
  Value get(CURLINFO what) {
    Value value{};
    curl_easy_getinfo(handle_.get(), what, &value);
    return value;
  }

  std::optional<std::string> perform() {
    const CURLcode code = curl_easy_perform(handle_.get());
    if (code == CURLE_OK) return std::nullopt;
    return error_[0] != '\0' ? error_.data() : curl_easy_strerror(code);
  }

 private:
  std::array<char, CURL_ERROR_SIZE> error_{};
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> list_{nullptr, curl_slist_free_all};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle_{curl_easy_init(), curl_easy_cleanup};
};

DeliveryResult post(const Delivery& delivery) {
  Transfer transfer(delivery.recipient);
  transfer.set_list(CURLOPT_HTTPHEADER, "Content-Type: application/json");
  transfer.set(CURLOPT_USERAGENT, "gpu-lease");
  transfer.set(CURLOPT_POSTFIELDS, delivery.body.c_str());
  if (auto error = transfer.perform()) return {error};
  const long status = transfer.get<long>(CURLINFO_RESPONSE_CODE);
  if (status / 100 == 2) return {};
  DeliveryResult result{formatted("the server answered HTTP {}", status),
                        status < 500 && status != 408 && status != 429};
  if (const auto seconds = transfer.get<curl_off_t>(CURLINFO_RETRY_AFTER); seconds > 0) {
    result.retry_after = std::chrono::seconds(std::min<curl_off_t>(seconds, 86400));
  }
  return result;
}

DeliveryResult send_by_smtp(const Delivery& delivery, std::string_view text) {
  const protocol::MailServer& server = delivery.mail;
  Transfer transfer(server.url);
  if (server.starttls) transfer.set(CURLOPT_USE_SSL, static_cast<long>(CURLUSESSL_ALL));
  if (!server.ca_file.empty()) transfer.set(CURLOPT_CAINFO, server.ca_file.c_str());
  if (!server.username.empty()) {
    transfer.set(CURLOPT_USERNAME, server.username.c_str());
    transfer.set(CURLOPT_PASSWORD, server.password.c_str());
  }
  transfer.set(CURLOPT_MAIL_FROM, server.from.c_str());
  transfer.set_list(CURLOPT_MAIL_RCPT, delivery.recipient);
  transfer.set(CURLOPT_UPLOAD, 1L);
  transfer.set(CURLOPT_READDATA, &text);
  transfer.set(
      CURLOPT_READFUNCTION, +[](char* buffer, size_t size, size_t count, void* data) {
        auto& rest = *static_cast<std::string_view*>(data);
        const size_t copied = rest.copy(buffer, size * count);
        rest.remove_prefix(copied);
        return copied;
      });
  auto error = transfer.perform();
  // 55x refuses this message or recipient. A wrong password may yet be put right.
  return {error, error && transfer.get<long>(CURLINFO_RESPONSE_CODE) / 10 == 55};
}

DeliveryResult send_by_sendmail(const Delivery& delivery, std::string text) {
  std::erase(text, '\r');
  auto pipe = os::make_pipe();
  if (!pipe) return {pipe.error().message};
  auto& [reader, writer] = *pipe;
  const auto pid =
      os::spawn({delivery.mail.sendmail, "-i", "-f", delivery.mail.from, "--", delivery.recipient},
                {"PATH=/usr/sbin:/usr/bin:/sbin:/bin"}, {reader.get(), -1, -1});
  if (!pid) return {pid.error().message};
  reader.reset();
  os::write_all(writer.get(), text);
  writer.reset();
  int status = 0;
  ::waitpid(*pid, &status, 0);
  if (status == 0) return {};
  return {formatted("{} failed with status {}", delivery.mail.sendmail, os::shell_status(status))};
}

}  // namespace

DeliveryResult send(const Delivery& delivery) {
  if (delivery.channel != Channel::kEmail) return post(delivery);
  std::string text = mail_text(delivery, std::time(nullptr));
  return delivery.mail.url.empty() ? send_by_sendmail(delivery, std::move(text))
                                   : send_by_smtp(delivery, text);
}

}  // namespace gl::notify
