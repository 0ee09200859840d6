const SLOW_MS = 2000;
const STALLED_MS = 400;
// Lambda allows a process 1,024 file descriptors.
const MAX_OPEN = 192;

/**
 * Lets a burst of requests through `width()` at a time. Requests that hang stop counting, so they never hold up those
 * behind them. A server that is merely busy keeps answering, and is spared more.
 */
export class RequestGate {
  private open = 0;
  private stall: NodeJS.Timeout | undefined;
  private readonly counted = new Set<{ sentAt: number }>();
  private readonly queue: Array<() => void> = [];

  constructor(private readonly width: () => number) {}

  async pass<T>(send: () => Promise<T>): Promise<T> {
    const request = { sentAt: 0 };
    await new Promise<void>((resolve) => {
      this.queue.push(() => {
        request.sentAt = Date.now();
        this.counted.add(request);
        resolve();
      });
      this.admit();
    });
    try {
      return await send();
    } finally {
      this.open--;
      this.counted.delete(request);
      this.restartStallTimer();
    }
  }

  private restartStallTimer(): void {
    clearTimeout(this.stall);
    this.stall = undefined;
    this.admit();
  }

  private admit(): void {
    for (const request of this.counted) if (Date.now() - request.sentAt > SLOW_MS) this.counted.delete(request);
    while (this.queue.length > 0 && this.counted.size < this.width() && this.open < MAX_OPEN) {
      this.open++;
      this.queue.shift()?.();
    }
    if (this.queue.length === 0) return;
    this.stall ??= setTimeout(() => {
      this.counted.clear();
      this.restartStallTimer();
    }, STALLED_MS);
  }
}
