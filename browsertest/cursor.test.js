// The promise, as a property of the client's cursors over random histories.
import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { ModelBridge } from "./support/model.js";
import { SEED, enabled } from "./support/node.js";
import { scripted } from "./support/script.js";

const weights = { publish: 8, obey: 6, advance: 10, deliver: 12, ping: 3, commit: 4, drop: 2, dismiss: 1, connect: 4, subscribe: 2, unsubscribe: 1, settle: 1, wait: 3 };

function histories(faults) {
  const steps = Object.entries({ ...weights, ...faults }).flatMap(([name, weight]) => Array(weight).fill(name));
  return fc.array(fc.tuple(fc.constantFrom(...steps), fc.nat(11)), { maxLength: 250, size: "max" });
}

/** Plays a history, and returns the bridge and what each subscription's handlers were told. */
async function play(history, transport) {
  const script = scripted({ transport });
  const bridge = new ModelBridge();
  const readers = [];

  /** Lets the client act on what it was told, which may be to hang up. */
  async function react() {
    if (transport === "sse") await script.turn();
    if (bridge.socket?.closed) bridge.socket = undefined;
    return true;
  }

  const steps = {
    publish: (n) => bridge.publish("ab"[n % 2]),
    expire: (n) => bridge.expire(1 + (n % 4)),
    obey: () => bridge.obey(),
    advance: (n) => bridge.advance(n),
    deliver: () => bridge.deliver() && react(),
    wait: () => script.clock.tick(50),
    ping: () => bridge.ping(),
    commit: () => bridge.commit(),
    drop: () => bridge.drop(),
    dismiss: () => bridge.dismiss(),
    replace: () => bridge.replace(),
    connect: async () => bridge.socket || bridge.attach(await script.socket()),
    async settle() {
      do {
        steps.wait();
        await react();
        await steps.connect();
        while (bridge.obey() || bridge.advance(0) || await steps.deliver());
        steps.wait();
        await react();
      } while (!bridge.socket);
    },
    // Only those who hear of a rollback are covered by the promise, so all are made to.
    async rollBack(n) {
      await steps.settle();
      bridge.rollBack(1 + (n % 4));
      while (await steps.deliver());
    },
    subscribe(n) {
      const reader = { subject: [undefined, "a", "b"][n % 3], told: [], active: true };
      const from = { topic: "orders", subject: reader.subject };
      const last = bridge.log[n % bridge.log.length];
      if (last && n % 2) {
        Object.assign(from, { since: last.id, epoch: String(bridge.epoch) });
        reader.after = last.data;
        // Nobody can tell a newcomer of events that were rolled back before it came.
        reader.unknown = bridge.published.filter((event) => !bridge.log.includes(event));
      }
      reader.stop = script.client.subscribe(from, {
        onEvent: (event) => reader.told.push({ event, active: reader.active }),
        onTruncated: () => reader.told.push({ covers: bridge.arriving.rank, active: reader.active }),
        onSubscribed: () => (reader.after ??= bridge.arriving.rank),
        onError: (error) => reader.told.push({ error }),
      });
      readers.push(reader);
    },
    unsubscribe(n) {
      const reader = readers[n % readers.length];
      reader?.stop();
      if (reader) reader.active = false;
    },
  };

  try {
    for (const [name, n] of [...history, ["settle"]]) {
      await steps[name](n);
      await react();
    }
  } finally {
    script.end();
  }
  return { bridge, readers };
}

const owedTo = (reader, events) => events.filter(({ subject, data }) => data > reader.after && (reader.subject ?? subject) === subject);
const ranks = (events) => events.map(({ data }) => data);
const received = (reader) => reader.told.flatMap(({ event }) => event ?? []);

/** Each event that is owed comes once and in order, unless a notice that came first answers for it. */
function keepsThePromise(reader, bridge) {
  let owed = ranks(owedTo(reader, bridge.published).filter((event) => !reader.unknown?.includes(event)));
  let covered = 0;
  for (const { event, covers, error, active } of reader.told) {
    assert.ifError(error);
    assert.ok(active, "a handler ran after its subscription was stopped");
    if (!event) {
      covered = covers;
      continue;
    }
    const at = owed.indexOf(event.data);
    assert.notEqual(at, -1, `event ${event.data} is repeated, out of order or not asked for`);
    assert.deepEqual(owed.slice(0, at).filter((rank) => rank > covered), [], "events were skipped in silence");
    owed = owed.slice(at + 1);
  }
  if (reader.active) assert.deepEqual(owed.filter((rank) => rank > covered), [], "events never came");
}

function holds(transport, faults, check) {
  const property = fc.asyncProperty(histories(faults), async (history) => {
    const { bridge, readers } = await play(history, transport);
    for (const reader of readers) {
      keepsThePromise(reader, bridge);
      if (reader.active) check?.(reader, bridge);
    }
  });
  return fc.assert(property, { seed: SEED, numRuns: enabled("long") ? 20_000 : { websocket: 500, sse: 150 }[transport] });
}

for (const transport of ["websocket", "sse"]) {
  test(`${transport}: when nothing is lost, drops cause neither a gap nor truncated`, () => holds(transport, {}, (reader, bridge) => {
    assert.deepEqual(reader.told.map(({ event }) => event?.data), ranks(owedTo(reader, bridge.published)));
  }));

  test(`${transport}: under retention, what remains is delivered even after truncated`, () => holds(transport, { expire: 3 }, (reader, bridge) => {
    assert.deepEqual(ranks(received(reader).filter(({ id }) => id > bridge.floor)), ranks(owedTo(reader, bridge.log)));
  }));

  test(`${transport}: when the stream is replaced or rolled back, no loss goes untold`, () => holds(transport, { expire: 1, replace: 1, rollBack: 1 }));
}
