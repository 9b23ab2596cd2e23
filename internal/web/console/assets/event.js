// How an event or an entity looks as a row.

/** @import { Entity, Event } from "../client.js" */
/** @import { Tone } from "./dom.js" */
/** @import { Data } from "./json.js" */
/** @import { RowKind } from "./rows.js" */

import { badge, element, span } from "./dom.js";
import { clip, time } from "./format.js";
import { fieldText, indent } from "./json.js";

/** @type {Map<unknown, Tone>} */
const TONES = new Map([
  ["insert", "good"], ["update", "info"], ["upsert", "info"], ["delete", "bad"],
  ["reset", "warn"], ["snapshot-start", "warn"], ["snapshot-end", "warn"],
]);

/** @type {(className: string, text: string) => HTMLElement} */
const part = (className, text) => element("span", { className, title: clip(text) }, clip(text));

/** @type {(subject: string | null, type?: string, key?: string) => HTMLElement[]} */
const name = (subject, type, key) => [
  ...(subject ? [part("subject", subject)] : []),
  ...(type && key ? [span("entity", part("type", type), "/", part("key", key))] : []),
];

/** @type {(preview: string, id: number) => HTMLElement} */
const secondLine = (preview, id) => span("line quiet", span("preview", clip(preview)), span("id", String(id)));

/**
 * A topic with a payload_schema may carry any JSON, so nothing about `data` is taken for granted.
 * @param {Event<Data>} event
 */
function describe({ subject, data: { type, key, headers, value, source } }) {
  const kind = headers?.operation ?? headers?.control;
  const tone = TONES.get(kind);
  if (tone && typeof key === "string" && typeof type === "string") return { title: [badge(kind, tone), ...name(subject, type, key)], preview: value() };
  // Only control messages have this tone.
  if (tone === "warn") return { title: [badge("control", tone), ...name(subject)], preview: kind };
  return { title: [badge("event"), ...name(subject)], preview: fieldText(source(), "data") };
}

/** @type {RowKind<Event<Data>>} */
export const EVENT_ROW = {
  key: ({ id }) => String(id),
  summary(event) {
    const { title, preview } = describe(event);
    const when = element("time", { className: "quiet", dateTime: event.occurred_at, title: event.occurred_at }, time(event.occurred_at));
    return [span("line", span("name", ...title), when), secondLine(preview, event.id)];
  },
  detail: ({ data }) => [element("pre", {}, indent(data.source()))],
};

/** @type {RowKind<Entity<Data["value"]>>} */
export const ENTITY_ROW = {
  key: ({ subject, type, key }) => JSON.stringify([subject, type, key]),
  summary: ({ subject, type, key, value, id }) => [span("line", span("name", ...name(subject, type, key))), secondLine(value(), id)],
  detail: ({ subject, type, key, value, id }) => [element("pre", {}, indent(`${JSON.stringify({ id, subject, type, key }).slice(0, -1)},"value":${value()}}`))],
};
