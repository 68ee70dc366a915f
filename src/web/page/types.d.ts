// What the page reads of the daemon's replies; docs/developers/protocol.md has the rest. Times are in seconds.

interface Job {
  id: number;
  user: string;
  uid: number;
  agent: string | null;
  kind: string;
  state: string;
  phase: string | null;
  place: number | null;
  parent: number | null;
  name: string;
  command: string;
  filled_command?: string;
  params: string[];
  task_index: number | null;
  sweep: number | null;
  count: number;
  gpus: number[];
  cards: { uuid: string | null }[];
  share_mib: number | null;
  reason: string;
  exit_code: number | null;
  held: boolean;
  preemptible: boolean;
  priority: number;
  attempt: number;
  earlier_attempts?: {
    attempt: number;
    state: string;
    reason: string;
    started_at: number;
    ended_at: number;
  }[];
  time_limit_s: number | null;
  submitted_at: number;
  started_at: number | null;
  ended_at: number | null;
  limit_at?: number;
  expected_end?: number;
  expected_start: number | null;
  expected_start_is: string | null;
  likely_start?: number;
  latest_start?: number;
  peak_memory_mib: number | null;
  mean_utilization: number | null;
  cpus?: number;
  cpus_used?: number;
  peak_cpus_used?: number;
  ram_mib?: number;
  ram_used_mib?: number;
  peak_ram_mib?: number;
  tasks: number | null;
  tasks_ended?: number;
  tasks_succeeded?: number;
  tasks_running?: number;
}

interface Gpu {
  index: number;
  uuid: string | null;
  name: string;
  mig: string | null;
  state: string;
  reason: string;
  jobs: number[];
  memory_mib: number | null;
  memory_used_mib: number | null;
  utilization: number | null;
  idle_s: number | null;
  processes: { outside_since: number | null }[];
}

interface Status {
  gpus: Gpu[];
  jobs: Job[];
  queued: number;
  simulated: boolean;
  stale: boolean;
  stale_reason: string | null;
  driver_slow: boolean;
  trouble: string | null;
  host?: { cpus: number; cpus_booked: number; ram_mib: number; ram_booked_mib: number };
}

interface Span {
  kind: string;
  from: number;
  to: number | null;
  jobs?: number;
  job?: number;
  sweep?: number;
  uid?: number;
  user?: string;
  shared?: boolean;
  preemptible?: boolean;
  no_limit?: boolean;
  reason?: string;
}

interface NextFree {
  count: number;
  mig?: string;
  from: number | null;
  until: number | null;
  for_a_day: number | null;
  reason?: string;
}

interface Past {
  lanes: Record<string, Span[] | undefined>;
}

interface Plan extends Past {
  now: number;
  next_free: NextFree[];
  passed: number;
  unplanned: number;
  queue_end: number | null;
}

interface Ended {
  jobs: Job[];
}

interface Active extends Ended {
  queued_rows: number;
  users: string[];
}

interface Usage {
  rows: { user: string; at: number; held_h: number; busy_h: number }[];
}

interface UseSeries {
  from: number;
  step_s: number;
  gpus: { gpu: number; utilization: (number | null)[]; memory_mib: (number | null)[] }[];
}

type Content = Node | string | number | null | undefined | false | Content[];
type Attributes = Record<string, string | number | boolean | null | undefined>;
