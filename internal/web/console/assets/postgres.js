// The relay from Postgres: its tables and its slots, from /admin/status.

import { badge, byId, element, say } from "./dom.js";
import { bytes, count, duration, number, sentence } from "./format.js";

const LATE_SECONDS = 10;

/**
 * @typedef {{ running: boolean, rows: number, total: number, published: number, waiting_for?: string }} Load
 * @typedef {{ topic: string, table: string, problem?: string, parked: number, load: Load }} Table
 * @typedef {{ name: string, stream?: string, active: boolean, lag_seconds: number, retained_bytes: number }} Slot
 * @typedef {{ ready: boolean, active: boolean, problems?: string[], age_seconds: number, parked: number, slots?: Slot[], tables?: Table[] }} Relay
 */

/** @param {Relay} [relay] Absent without Postgres. */
export function postgresTrouble(relay) {
  if (!relay) return "";
  return [
    !relay.ready && "Postgres is not ready.",
    ...(relay.problems ?? []).map(sentence),
    relay.age_seconds > LATE_SECONDS && `Pages are ${duration(Math.round(relay.age_seconds))} behind the database.`,
    relay.parked > 0 && `The table jetbridge.parked holds ${count(relay.parked, "row")} that could not be published.`,
  ].filter(Boolean).join(" ");
}

/** @param {Load} load */
function progress({ running, rows, total, published, waiting_for }) {
  if (!running) return rows || published ? `The last load read ${count(rows, "row")}, and published ${count(published, "change")}.` : "";
  return `Read ${number(rows)} of about ${count(Math.max(rows, total), "row")}.${waiting_for ? ` Waiting for ${waiting_for}.` : ""}`;
}

/** @param {Table} table */
function tableLine({ topic, table, problem, parked, load }) {
  const state = problem ? badge("stopped", "bad") : load.running ? badge("loading", "info") : badge("following", "good");
  const details = [problem ? sentence(problem) : progress(load), parked > 0 && `${count(parked, "row")} parked.`];
  return element("li", {}, state, " ", element("strong", {}, topic), ` from ${table}. `, details.filter(Boolean).join(" "));
}

/** @param {Slot} slot */
function slotLine({ name, stream, active, lag_seconds, retained_bytes }) {
  const lag = lag_seconds > 0 ? `, and is ${duration(lag_seconds)} behind` : "";
  return element("li", {}, active ? badge("active", "good") : badge("idle", "warn"), " ", element("strong", {}, name),
    ` of ${stream ? `the stream ${stream}` : "another bridge"} keeps ${bytes(retained_bytes)} of log${lag}.`);
}

/** @param {Relay} [relay] */
export function drawPostgres(relay) {
  byId("postgres").hidden = !relay;
  if (!relay) return;
  const { tables = [], slots = [] } = relay;
  const loading = tables.filter(({ load }) => load.running).map(({ topic }) => topic);
  const holder = relay.active ? "this bridge relays" : "another bridge relays";
  say("postgres-summary", !relay.ready ? "not ready" : loading.length ? `loading ${loading.join(", ")}` : holder);
  const lines = [...tables.map(tableLine), ...slots.map(slotLine)];
  const list = byId("postgres-lines");
  // Drawing the same again would end a selection, and someone may be copying a slot's name.
  if (list.textContent !== lines.map((line) => line.textContent).join("")) list.replaceChildren(...lines);
}
