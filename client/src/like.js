// The operator $ilike.

const ANY_TEXT = 0;
const ANY_CHARACTER = 1;

/** @type {(text: string) => string} Lower-cases Latin, Greek, Cyrillic and Armenian letters. For those, every browser agrees with the bridge. */
const fold = (text) => text.replace(/[A-Z\xc0-\u058f\u1e00-\u1fff]/g, (letter) => (letter === "ς" ? "σ" : letter.toLowerCase()[0]));

/**
 * Matching backtracks only to the latest %, so each character of the text costs at most the pattern's length.
 * @type {(pattern: string) => (text: string) => boolean}
 */
export const compileLike = (pattern) => {
  const parts = [...fold(pattern).matchAll(/\\?(.)/gsu)].map(([part, literal]) => (part === "%" ? ANY_TEXT : part === "_" ? ANY_CHARACTER : literal));
  return (text) => {
    const characters = [...fold(text)];
    let part = 0;
    // Where to go back to after a mismatch: the part after the latest %, or 0 if there was none, and the character at which it was last tried.
    let retryPart = 0;
    let retryAt = 0;
    for (let at = 0; at < characters.length; ) {
      if (parts[part] === ANY_TEXT) {
        retryPart = ++part;
        retryAt = at;
      } else if (parts[part] === ANY_CHARACTER || parts[part] === characters[at]) {
        part++;
        at++;
      } else if (retryPart) {
        part = retryPart;
        at = ++retryAt;
      } else {
        return false;
      }
    }
    return parts.slice(part).every((rest) => rest === ANY_TEXT);
  };
};
