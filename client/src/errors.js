// Errors, and calls into the page's own code.

/** @import { ClientError } from "../jetbridge.js" */

/** @type {(code: ClientError["code"], message: string, cause?: unknown) => ClientError} */
export const failure = (code, message, cause) => Object.assign(new Error(`jetbridge: ${message}`, { cause }), { code });

/** @type {(message: string, cause?: unknown) => ClientError} */
export const unavailable = (message, cause) => failure("unavailable", message, cause);

/** @type {(error: unknown) => void} */
export const report = (error) => (globalThis.reportError ?? console.error)(error);

/**
 * Calls a handler, and reports what it throws.
 * @type {<T>(handler: ((value: T) => void) | undefined, value?: T) => void}
 */
export const call = (handler, value) => {
  try {
    handler?.(/** @type {any} */ (value));
  } catch (error) {
    report(error);
  }
};
