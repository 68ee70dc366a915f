#pragma once

// The JSON names of what passes between the daemon and its helper programs, and what they send
// onward. A Context is stored and webhooks are read by others, so none is renamed or removed.

#include "protocol/helpers.h"
#include "protocol/view_fields.h"

namespace gl::protocol {

void fields(auto& io, DeviceNumber& it) {
  io("major", it.major);
  io("minor", it.minor);
}

void fields(auto& io, DeviceRange& it) {
  io("major", it.major);
  io("first", it.first);
  io("last", it.last);
}

void fields(auto& io, GpuProcess& it) {
  io("pid", it.pid);
  io("memory", it.memory);
  io("compute", it.compute);
  io("graphics", it.graphics);
}

void fields(auto& io, Gpu& it) {
  fields(io, it.names);
  io("model", it.model);
  io("memory_total", it.memory_total);
  io("memory_used", it.memory_used);
  io("utilization", it.utilization);
  io("processes", it.processes);
  io("devices", it.devices);
  io("has_file", it.has_file);
  io("fault", it.fault);
  io("lost", it.lost);
  io("links", it.links);
  io("near_cores", it.near_cores);
  io("mig", it.mig);
  io("amd", it.amd);
  io("lockable", it.lockable);
  io("family", it.family);
  io("remedy", it.remedy);
  io("fabric_fault", it.fabric_fault);
  io("caches_pages", it.caches_pages);
  io("parent", it.parent);
}

void fields(auto& io, Xid& it) {
  io("uuid", it.uuid);
  io("number", it.number);
  io("needs_reset", it.needs_reset);
}

void fields(auto& io, Reading& it) {
  io("gpus", it.gpus);
  io("xids", it.xids);
  io("whole", it.whole);
}

void fields(auto& io, ResourceLimit& it) {
  io("soft", it.soft);
  io("hard", it.hard);
}

void fields(auto& io, Identity& it) {
  io("uid", it.uid);
  io("gid", it.gid);
  io("groups", it.groups);
  io("limits", it.limits);
}

void fields(auto& io, Context& it) {
  fields(io, it.identity);
  io("environment", it.environment);
  io("umask", it.umask);
}

void fields(auto& io, SpawnOrder& it) {
  io("job", it.job);
  io("identity", it.identity);
  io("socket", it.socket);
  io("has_cgroup", it.has_cgroup);
  io("only_try_paths", it.only_try_paths);
}

void fields(auto& io, MailServer& it) {
  io("url", it.url);
  io("starttls", it.starttls);
  io("username", it.username);
  io("password", it.password);
  io("ca_file", it.ca_file);
  io("sendmail", it.sendmail);
  io("from", it.from);
}

void fields(auto& io, Delivery& it) {
  io("channel", it.channel);
  io("recipient", it.recipient);
  io("mail", it.mail);
  io("subject", it.subject);
  io("body", it.body);
}

void fields(auto& io, DeliveryResult& it) {
  io("error", it.error);
  io("permanent", it.permanent);
  io("retry_after_s", it.retry_after);
}

void fields(auto& io, WebhookPayload& it) {
  io("event", it.event);
  io("host", it.host);
  io("text", it.text);
  io("job", it.job);
}

void fields(auto& io, SlackPayload& it) {
  io("text", it.text);
  io("mrkdwn", it.mrkdwn);
}

}  // namespace gl::protocol
