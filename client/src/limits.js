// The client's durations and bounds. This module has no imports, so the bundler puts each number where it is used.

/** @typedef {ReturnType<typeof setTimeout> | undefined} Timer */

/** How long an unknown topic is asked for, as a replica with other settings may have answered during a deploy. */
export const UNKNOWN_TOPIC_MS = 30_000;

/** How long a first socket may stay silent before Server-Sent Events are tried. */
export const HANDSHAKE_SECONDS = 5;
/** Of the watchdog that notices silence. */
export const TICKS_PER_SECOND = 2;

/** How long before its expiry a token is renewed, at most. */
export const RENEW_AHEAD_MS = 60_000;

/** Changes within this time share one new request for Server-Sent Events. */
export const GATHER_MS = 50;

/** How long a read of state may take at first. */
export const FIRST_READ_MS = 60_000;

/** Stores hold events back until a commit. A replay that is longer than this is given up for a new read. */
export const MAX_UNCOMMITTED = 100_000;
/** After a gap the stores read again anyway, so a replay over more ids than this is not waited for. */
export const MAX_USELESS_REPLAY = 1000;

/** No frame says that a loss has ended, so an incomplete store asks: at growing intervals, and sooner after an event. */
export const FIRST_PROBE_MS = 250;
/** An event takes the interval back to the one after this many probes, which is 4 s. It grows again from there. */
export const PROBES_AFTER_EVENT = 4;
export const PROBE_WHEN_QUIET_MS = 30_000;
export const RECOUNT_MS = 1000;
/** How many rows a store may have the bridge scan for probes and recounts: 100,000 rows take a pause of 10 s. */
export const ROWS_PER_MS = 10;
/** The most rows that a store reads beyond its limit. */
export const MAX_SPARE_ROWS = 5000;

/** Commits within this time are shown as one, as each costs a copy of the rows and a render. */
export const FRAME_MS = 16;
/** How long stores wait for one that has to read again or to replay. It then turns stale, and they go on. */
export const HOLD_MS = 5000;

/** Up to this many changes are each put in their place. After more, sorting everything is quicker. */
export const MAX_SPLICES = 128;

/** How long `caughtUp` waits without a signal. */
export const CAUGHT_UP_MS = 10_000;

/** @type {(attempt: number) => number} */
export const backoff = (attempt) => Math.random() * Math.min(500 * 2 ** attempt, 10_000);
