import { type Clock, SECOND, sleep } from "./clock.ts";
import { getOrAdd } from "./collections.ts";

// EC2 allows an account 100 calls at once and 20 a second. AWS gives no figures for Auto Scaling. These stay below.
const CALL_MS = 60;
const BURST_MS = 80 * CALL_MS;
/** Even an invocation that is alone leaves a part to the account's other users. */
const LEAST_SHARERS = 4 / 3;
const MOST_SUSPECTED = 512;
/** A crowd has thinned out once each of it has had this many calls. */
const CROWD_LASTS_CALLS = 8;
const SHORTEST_HOOK_MS = 30 * SECOND;
const LONGEST_WAIT_MS = 60 * SECOND;

/** One service's token bucket, as one invocation reckons it. */
interface Bucket {
  nextAt: number;
  queue: Promise<void>;
  queued: number;
  /** How many share it, going by the calls that were throttled. */
  suspected: number;
  slowedAt: number;
}

/**
 * An invocation's share of the account's rate limits, and the one place that spaces calls to AWS. As one of n
 * invocations, it lets each of its calls count n times. It is told n where that is known, and doubles its guess each
 * time that it is throttled. Nothing waits until the share of the burst is used up.
 */
export class Pace {
  private readonly buckets = new Map<string, Bucket>();
  private crowd = { size: 0, until: 0 };
  private longestWait = SHORTEST_HOOK_MS / 4;
  /** Until a first heartbeat has got through, every call is on the way to one. */
  private hurryUntil: number;

  constructor(
    private readonly clock: Clock,
    private readonly random: () => number,
  ) {
    this.hurryUntil = clock.now() + SHORTEST_HOOK_MS;
  }

  /** How long three calls wait for their turns. What is done at intervals is done that much less often. */
  get lagMs(): number {
    return Math.max(0, 3 * this.costIn(this.bucketOf("autoscaling")) - BURST_MS);
  }

  /** `size` invocations began at `since`, each by reading its group. This one is the `index`th `of` its group's. */
  join(size: number, since: number, { index, of }: { index: number; of: number }): void {
    const place = (index + this.random()) / of;
    this.crowd = { size, until: since + CROWD_LASTS_CALLS * size * CALL_MS };
    this.hurryUntil = 0;
    // The first of each group has made a few calls more.
    for (const [service, calls] of Object.entries({ autoscaling: 1.25, ec2: 0 })) {
      const bucket = this.bucketOf(service);
      const at = since - BURST_MS + (calls + place) * size * CALL_MS;
      bucket.nextAt = Math.max(bucket.nextAt, Math.min(at, since + (0.5 + place) * this.longestWait));
    }
  }

  /** No call waits for more than a quarter of the hook's timeout, which is taken to be the shortest until it is read. */
  keepAlive(heartbeatTimeout: number): void {
    this.longestWait = Math.min(LONGEST_WAIT_MS, heartbeatTimeout / 4);
  }

  /** Resolves when the next call may go out. */
  turn(service: string): Promise<void> {
    const { clock } = this;
    const bucket = this.bucketOf(service);
    bucket.queued++;
    bucket.queue = bucket.queue.then(async () => {
      // Or a whole burst would be out before the first answer could tell of throttling.
      if (bucket.queued > 10) await sleep(clock, 10);
      while (bucket.nextAt > clock.now()) await sleep(clock, Math.ceil(bucket.nextAt - clock.now()));
      bucket.nextAt = Math.max(bucket.nextAt, clock.now() - BURST_MS) + this.costIn(bucket);
      bucket.queued--;
    });
    return bucket.queue;
  }

  answered(service: string, isHeartbeat: boolean): void {
    this.bucketOf(service).suspected *= 0.8;
    if (isHeartbeat) this.hurryUntil = 0;
  }

  /** Resolves when a call that was throttled may be repeated. One on which a hook depends does not queue again. */
  throttled(service: string, isHeartbeat: boolean, sentAt: number): Promise<void> {
    const { clock, random } = this;
    const bucket = this.bucketOf(service);
    // Calls that were under way together count once.
    if (sentAt >= bucket.slowedAt) {
      bucket.slowedAt = clock.now();
      bucket.suspected = Math.min(MOST_SUSPECTED, 2 * Math.max(4, this.sharers(bucket)));
      bucket.nextAt = clock.now() + this.costIn(bucket) * (0.5 + random());
    }
    if (!isHeartbeat && clock.now() > this.hurryUntil) return this.turn(service);
    return sleep(clock, Math.ceil(Math.min(this.sharers(bucket) * CALL_MS, this.longestWait / 3) * (0.5 + random())));
  }

  private sharers({ suspected }: Bucket): number {
    return Math.max(LEAST_SHARERS, suspected, this.clock.now() < this.crowd.until ? this.crowd.size : 0);
  }

  private costIn(bucket: Bucket): number {
    // Three calls lead up to a first heartbeat. A sweep's queue holds those of many hooks, and the last must be in time.
    const most = this.longestWait / Math.max(this.clock.now() < this.hurryUntil ? 3 : 1, bucket.queued);
    return Math.max(LEAST_SHARERS * CALL_MS, Math.min(this.sharers(bucket) * CALL_MS, most));
  }

  private bucketOf(service: string): Bucket {
    const never = Number.NEGATIVE_INFINITY;
    const fresh = () => ({ nextAt: never, queue: Promise.resolve(), queued: 0, suspected: 0, slowedAt: never });
    return getOrAdd(this.buckets, service, fresh);
  }
}
