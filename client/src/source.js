// The one subscription that feeds all the stores of a topic and subject.

import { Subscription } from "./subscription.js";

/** @import { Answer, Filter } from "../jetbridge.js" */
/** @import { Store } from "./store.js" */
/** @import { Stores } from "./stores.js" */
/** @import { StoreEvent } from "./table.js" */

/** Stores hold events back until a commit. A replay that is longer than this is given up for a new read. */
const MAX_UNCOMMITTED = 100_000;
/** After a gap the stores read again anyway, so a replay over more ids than this is not waited for. */
const MAX_USELESS_REPLAY = 1000;

export class Source {
  /** @type {Set<Store>} */
  stores = new Set();
  /** @type {Subscription | undefined} It starts from the first answer that one of the stores gets. */
  sub;
  #group;
  #filter;
  #startedAt = 0;

  /**
   * @param {Stores} group
   * @param {Filter} filter
   */
  constructor(group, filter) {
    this.#group = group;
    this.#filter = filter;
  }

  /**
   * Returns whether a store has been or will be given every event that follows an answer.
   * @param {Answer} answer
   * @param {number | undefined} from The subscription's cursor when the store began to keep its events, if there was one.
   * @param {string} [who] Whom the answer is for, if it was read just now.
   */
  continues(answer, from, who) {
    if (!this.sub) this.#subscribe(answer, who);
    return answer.epoch === this.sub?.epoch && answer.cursor >= (from ?? this.#startedAt);
  }

  stop() {
    if (this.sub) this.#group.links.remove(this.sub);
    this.sub = undefined;
  }

  /** @param {(store: Store) => void} tell */
  #each(tell) {
    this.#group.together(() => [...this.stores].forEach(tell));
  }

  /** @type {(answer: Answer, who?: string) => void} */
  #subscribe(answer, who) {
    /** @type {Map<string | null, number>} The id of each subject's open snapshot-start. */
    const starts = new Map();
    let uncommitted = 0;
    /** @param {boolean} skipReplay */
    const onGap = (skipReplay) => {
      if (skipReplay) this.stop();
      starts.clear();
      this.#each((store) => store.onGap());
    };
    /** @param {StoreEvent} event */
    const onEvent = (event) => {
      const { id, subject, data: { headers: { control } } } = event;
      if (control === "snapshot-start") starts.set(subject, id);
      else if (control) event.keepFrom = control === "reset" ? id : starts.get(subject);
      if (control === "snapshot-end") starts.delete(subject);
      uncommitted = sub.caughtUp ? 0 : uncommitted + 1;
      if (uncommitted > MAX_UNCOMMITTED) onGap(true);
      else for (const store of this.stores) store.onEvent(event);
    };
    let interrupted = false;
    /** @type {Subscription} */
    const sub = new Subscription(this.#filter, {
      onEvent,
      onTruncated: ({ head }) => onGap(!sub.caughtUp && head - Number(sub.cursor) > MAX_USELESS_REPLAY),
      onSubscribed: () => this.#each((store) => store.onSubscribed(interrupted ? Number(sub.cursor) : Infinity)),
      onError: (error) => this.#each((store) => store.fail(error)),
    }, answer, {
      who,
      onInterrupted: (error) => {
        interrupted = true;
        this.#each((store) => store.setBehind(error));
      },
      keepsPresent: () => [...this.stores].some((store) => store.options.present),
    });
    this.sub = sub;
    this.#startedAt = answer.cursor;
    this.#group.links.add(sub);
  }
}
