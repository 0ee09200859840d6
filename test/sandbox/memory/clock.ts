import type { Clock } from "../../../src/base/clock.ts";

interface Timer {
  at: number;
  order: number;
  callback: (() => void) | undefined;
}

const precedes = (a: Timer, b: Timer) => a.at < b.at || (a.at === b.at && a.order < b.order);
const STEPS_BETWEEN_YIELDS = 4096;
const MOST_STEPS_IN_ONE_INSTANT = 200_000;

/** Time that moves only in `run`. Timers fire in order, and every promise settles before the next one fires. */
export class VirtualClock implements Clock {
  private heap: Timer[] = [];
  private order = 0;
  private time: number;
  steps = 0;
  /** Runs once all that a timer set off has settled. */
  afterStep: (() => void) | undefined;

  constructor(start = Date.parse("2030-01-01T00:00:00Z")) {
    this.time = start;
  }

  now = () => this.time;

  after = (ms: number, callback: () => void) => {
    // Node fires a timer of NaN, or of more than 32 bits, after 1 ms: never what its caller meant.
    if (!(ms < 2 ** 31)) throw new RangeError(`A timer of ${ms} ms would fire at once`);
    const timer: Timer = { at: this.time + Math.max(0, Math.ceil(ms)), order: this.order++, callback };
    this.push(timer);
    return () => {
      timer.callback = undefined;
    };
  };

  /** Lets `ms` pass, or less if `until` comes true first. Resolves to whether it did. */
  run(ms: number, until: () => boolean = () => false): Promise<boolean> {
    const end = this.time + ms;
    let stepsInInstant = 0;
    return new Promise((resolve, reject) => {
      // A tick queued from a microtask runs only when no microtask is left.
      const queueStep = () => process.nextTick(step);
      const step = () => {
        try {
          this.afterStep?.();
          if (until()) return resolve(true);
          const timer = this.popDue(end);
          if (!timer) {
            this.time = end;
            return resolve(until());
          }
          stepsInInstant = timer.at === this.time ? stepsInInstant + 1 : 0;
          if (stepsInInstant > MOST_STEPS_IN_ONE_INSTANT) throw new Error("Timers keep firing while no time passes");
          this.time = timer.at;
          timer.callback();
          if (++this.steps % STEPS_BETWEEN_YIELDS === 0) setImmediate(step);
          else settled.then(queueStep);
        } catch (error) {
          reject(error);
        }
      };
      const settled = Promise.resolve();
      setImmediate(step);
    });
  }

  /** Lets time pass until `work` settles. */
  async finish<T>(work: Promise<T>, limitMs = 3_600_000): Promise<T> {
    let done = false;
    const note = () => {
      done = true;
    };
    work.then(note, note);
    if (!(await this.run(limitMs, () => done))) throw new Error(`Still not done after ${limitMs} ms`);
    return work;
  }

  private push(timer: Timer) {
    const { heap } = this;
    let index = heap.length;
    while (index > 0 && precedes(timer, heap[(index - 1) >> 1])) {
      heap[index] = heap[(index - 1) >> 1];
      index = (index - 1) >> 1;
    }
    heap[index] = timer;
  }

  private popDue(end: number) {
    const { heap } = this;
    while (heap.length > 0 && heap[0].at <= end) {
      const first = heap[0];
      const last = heap.pop();
      if (heap.length > 0) {
        let index = 0;
        for (let child = 1; child < heap.length; child = 2 * index + 1) {
          if (child + 1 < heap.length && precedes(heap[child + 1], heap[child])) child++;
          if (!precedes(heap[child], last)) break;
          heap[index] = heap[child];
          index = child;
        }
        heap[index] = last;
      }
      if (first.callback) return first;
    }
    return undefined;
  }
}
