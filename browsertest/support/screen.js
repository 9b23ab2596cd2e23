// What a page looks like.
import { join } from "node:path";

export const PHONE = { width: 390, height: 844 };

/** Lists the texts of the visible elements that are not wholly within the window. */
export const outOfView = (page, selector) => page.locator(selector).evaluateAll((elements) => elements.filter((element) => {
  const { left, top, right, bottom } = element.getBoundingClientRect();
  return left < 0 || top < 0 || right > innerWidth || bottom > innerHeight;
}).map((element) => element.textContent));

/** Saves a picture of the window for a person to look at, if SCREENSHOTS names a directory. */
export async function screenshot(page, name) {
  if (process.env.SCREENSHOTS) await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}.png`) });
}
