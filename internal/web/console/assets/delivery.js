// Asking /admin/explain whether an event went to an identity.

/** @import { Tone } from "./dom.js" */

import { chosen, linkTo } from "./address.js";
import { call } from "./api.js";
import { badge, element } from "./dom.js";
import { sentence } from "./format.js";

/** @typedef {{ bridge: string, detail: string }} Missing A bridge that did not answer. */

/** @type {Record<string, Tone>} */
const TONES = {
  sent: "good", pending: "info",
  unconfirmed: "warn", offline: "warn", not_subscribed: "warn", not_in_audience: "warn", removed: "warn", lost: "bad",
  revoked: "bad", refused: "bad", rejected: "bad", no_such_event: "bad",
};

/** @type {(text: string, tone: Tone) => HTMLElement} */
export function notice(text, tone) {
  const made = element("p", { className: "notice" }, text);
  made.dataset.tone = tone;
  return made;
}

/** @param {Missing[]} missing */
export const missingNotices = (missing) => missing.map(({ bridge, detail }) => notice(`The bridge ${bridge} is missing from this answer. ${sentence(detail)}`, "warn"));

/**
 * Returns a form that asks for the one part of the question that is not yet known.
 * @type {(known: { topic: string } & ({ id: string, epoch: string } | { identity: string })) => HTMLElement}
 */
export function deliveryForm(known) {
  const asksForId = "identity" in known;
  const input = element("input", { required: true, autocomplete: "off", spellcheck: false, inputMode: asksForId ? "numeric" : "text", value: asksForId ? "" : chosen.identity });
  const answer = element("div", { className: "answer", role: "status" });
  const label = asksForId ? `Did they get an event of ${known.topic}? Enter the id` : "Did someone get this event? Enter their identity";
  const form = element("form", { className: "delivery" }, element("label", {}, label, input), element("button", {}, "Ask"), answer);
  /** Counts the questions, so that only the answer to the last one is shown. */
  let questions = 0;

  /** @param {Record<string, string>} question */
  async function ask(question) {
    try {
      const { verdict, detail, advice, manual, missing } = await call(`admin/explain?${new URLSearchParams(question)}`);
      const more = element("a", { href: linkTo({ view: "identity", identity: question.identity, page: "", open: "" }) }, "See their connections and grants");
      return [
        element("p", {}, badge(verdict.replaceAll("_", " "), TONES[verdict]), " ", sentence(detail), " ", asksForId ? "" : more),
        element("p", { className: "advice" }, advice, " ", element("a", { href: manual, target: "_blank" }, "Read more in the manual")),
        // The identity view, which asks for the id, already names the missing bridges.
        ...(asksForId ? [] : missingNotices(missing)),
      ];
    } catch (error) {
      return [notice(sentence(error), "bad")];
    }
  }

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const thisQuestion = ++questions;
    answer.replaceChildren("Asking every bridge…");
    const nodes = await ask({ ...known, [asksForId ? "id" : "identity"]: input.value.trim() });
    if (thisQuestion !== questions) return;
    answer.replaceChildren(...nodes);
    answer.scrollIntoView({ block: "nearest" });
  });
  return form;
}
