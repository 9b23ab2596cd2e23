/**
 * A bridge in miniature that moves one step at a time, so that a test can put a publish, a loss or
 * a drop between any two frames. Each event's `data` is its rank among all events of all streams.
 */
export class ModelBridge {
  epoch = 1;
  head = 0;
  /** The retained events. Every id up to `floor` is gone. */
  log = [];
  floor = 0;
  published = [];
  socket;

  attach(socket) {
    this.socket = socket;
    this.subs = [];
    this.ending = false;
    this.outbox = [{ type: "welcome", epoch: String(this.epoch) }];
  }

  publish(subject) {
    const event = { id: ++this.head, subject, data: this.published.length + 1 };
    this.log.push(event);
    this.published.push(event);
  }

  expire(count) {
    this.floor = this.log.splice(0, count).at(-1)?.id ?? this.floor;
  }

  /** Takes the newest events back, so that their ids are used again. */
  rollBack(count) {
    this.log.length = Math.max(0, this.log.length - count);
    this.head = this.log.at(-1)?.id ?? this.floor;
    for (const sub of this.subs) {
      sub.cursor = Math.min(sub.cursor, this.head);
      this.#subscribed(sub, true);
    }
  }

  replace() {
    Object.assign(this, { epoch: this.epoch + 1, head: 0, floor: 0, log: [] });
    if (!this.socket || this.ending) return;
    for (const sub of this.subs) this.#subscribed(sub, true);
    this.outbox.push({ type: "disconnect", reason: "unavailable", reconnect: true });
    this.ending = true;
  }

  /** Carries out the client's oldest command. Like the next three, it returns whether there was work. */
  obey() {
    const command = this.socket && !this.ending && this.socket.commands.shift();
    if (!command) return false;
    const { identifier, subject, since = this.head } = command;
    this.subs = this.subs.filter((sub) => sub.identifier !== identifier);
    if (command.command === "subscribe") {
      const sub = { identifier, subject, cursor: Math.min(Math.max(since, this.floor), this.head) };
      this.subs.push(sub);
      this.#subscribed(sub, sub.cursor !== since);
    }
    return true;
  }

  /** Moves one of the subscriptions that are behind by one id. */
  advance(choice) {
    const behind = this.socket && !this.ending ? this.subs.filter((sub) => sub.cursor < this.head) : [];
    const sub = behind[choice % behind.length];
    if (!sub) return false;
    if (sub.cursor < this.floor) {
      sub.cursor = this.floor;
      this.#subscribed(sub, true);
    } else {
      const event = this.log[sub.cursor++ - this.floor];
      if (!sub.subject || sub.subject === event.subject) this.outbox.push({ identifier: sub.identifier, message: event });
    }
    return true;
  }

  /** Lets the oldest frame on the wire reach the client. */
  deliver() {
    const frame = this.socket && this.outbox.shift();
    if (!frame) return false;
    this.arriving = frame;
    this.socket.say(frame);
    return true;
  }

  ping() {
    if (this.socket && !this.ending) this.outbox.push({ type: "ping", cursor: this.#cursor() });
  }

  /** Says which subscriptions have reached the head, and commits for those that ever have. */
  commit() {
    if (!this.socket || this.ending) return;
    for (const sub of this.subs.filter(({ caughtUp, cursor }) => !caughtUp && cursor === this.head)) {
      sub.caughtUp = true;
      this.outbox.push({ identifier: sub.identifier, type: "caught_up" });
    }
    this.outbox.push({ type: "commit", cursor: Math.min(this.head, ...this.subs.filter((sub) => sub.caughtUp).map((sub) => sub.cursor)) });
  }

  /** Sends the client away as a deploy does, with a last cursor. */
  dismiss() {
    if (!this.socket || this.ending) return;
    this.outbox.push({ type: "disconnect", reason: "server_restart", reconnect: true, cursor: this.#cursor() });
    this.ending = true;
  }

  /** Loses the socket, with all that is on the wire. */
  drop() {
    this.socket?.onclose();
    this.socket = undefined;
  }

  #cursor() {
    return Math.min(this.head, ...this.subs.map((sub) => sub.cursor));
  }

  #subscribed({ identifier }, truncated) {
    // `rank` lets the test tell which events the notice answers for.
    this.outbox.push({ identifier, message: { type: "subscribed", head: this.head, truncated }, rank: this.published.length });
  }
}
