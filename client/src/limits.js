// The client's durations and bounds. This module has no imports, so the bundler puts each number where it is used.

/** @typedef {ReturnType<typeof setTimeout> | undefined} Timer */

/** How long an unknown topic is retried, as a bridge with other settings may have answered during a deploy. */
export const UNKNOWN_TOPIC_MS = 30_000;

/** How long a first socket may stay silent before Server-Sent Events are tried. */
export const HANDSHAKE_SECONDS = 5;
/** The rate of a connection's watchdog, which notices silence. */
export const TICKS_PER_SECOND = 2;

/** How long before its expiry a token is renewed, at most. */
export const RENEW_AHEAD_MS = 60_000;

/** Changes of subscriptions within this time share one new request for Server-Sent Events. */
export const GATHER_MS = 50;

/** The timeout of a store's read of /state. It doubles each time that it runs out. */
export const FIRST_READ_MS = 60_000;

/** Stores hold events back until a commit. After more replayed events than this, they give the replay up and read the state again. */
export const MAX_UNCOMMITTED = 100_000;
/** After missed events the stores read again anyway, so a replay over more ids than this is not waited for. */
export const MAX_USELESS_REPLAY = 1000;

/** No frame says that a loss has ended, so an incomplete store probes: it reads again at intervals that double from this one. */
export const FIRST_PROBE_MS = 250;
/** An event cuts the interval between probes to 4 s, which is this many doublings of the first. It grows again from there. */
export const PROBES_AFTER_EVENT = 4;
/** The longest interval between probes. */
export const PROBE_WHEN_QUIET_MS = 30_000;
/** How soon after an event a store with `count` reads its total again, if it does not hold every matching row. */
export const RECOUNT_MS = 1000;
/** Limits the rate at which probes and recounts make the bridge scan rows: after a read that examined 100,000, the next waits 10 s. */
export const ROWS_PER_MS = 10;
/** The most rows that a store reads beyond its limit. */
export const MAX_SPARE_ROWS = 5000;

/** Commits within this time are shown as one, as each costs a copy of the rows and a render. */
export const FRAME_MS = 16;
/** A stream's stores wait for one that has to read again or to replay. After this time they turn stale, and go on waiting. */
export const STALE_AFTER_MS = 5000;

/** Up to this many changes are spliced one by one into a table's sorted rows. With more, sorting all the rows again is quicker. */
export const MAX_SPLICES = 128;

/** The timeout of `caughtUp` if the caller passes no AbortSignal. */
export const CAUGHT_UP_MS = 10_000;

/** @type {(attempt: number) => number} */
export const backoff = (attempt) => Math.random() * Math.min(500 * 2 ** attempt, 10_000);
