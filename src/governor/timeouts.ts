import type { Clock, Timer } from '../quota/clock.ts';

/** The timeouts of calls that were sent together, on one timer. */
interface Group {
  readonly sentAtMs: number;
  readonly timeoutMs: number;
  readonly members: Member[];
  readonly timer: Timer;
  running: number;
}

class Member implements Timer {
  callback: (() => void) | undefined;
  readonly #group: Group;

  constructor(group: Group, callback: () => void) {
    this.#group = group;
    this.callback = callback;
    group.members.push(this);
    group.running++;
  }

  cancel(): void {
    if (!this.callback) return;
    this.callback = undefined;
    if (--this.#group.running === 0) this.#group.timer.cancel();
  }
}

/** Lets the calls of one round share a timer. One each would be a fifth of the cost of `run`. */
export class Timeouts {
  readonly #clock: Clock;
  #latest: Group | undefined;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  start(sentAtMs: number, timeoutMs: number, callback: () => void): Timer {
    let group = this.#latest;
    if (!group?.running || group.sentAtMs !== sentAtMs || group.timeoutMs !== timeoutMs) {
      const members: Member[] = [];
      const timer = this.#clock.after(timeoutMs, () => members.forEach(expire));
      group = this.#latest = { sentAtMs, timeoutMs, members, timer, running: 0 };
    }
    return new Member(group, callback);
  }
}

function expire(member: Member): void {
  const { callback } = member;
  member.cancel();
  callback?.();
}
