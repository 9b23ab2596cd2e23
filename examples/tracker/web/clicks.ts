// A live list moves while people aim at it. These keep a click or a key from hitting what it was not meant for.

import { useLayoutEffect, useRef } from "react";

/** How long a person takes to notice that something else is under the pointer. */
const SETTLE_MS = 700;

/** The element with this ref takes no click just after it has appeared, or `place` has changed. */
export function useSettling<Element extends HTMLElement>(place: string | number) {
  const ref = useRef<Element>(null);
  useLayoutEffect(() => {
    const animation = ref.current?.animate({ pointerEvents: ["none", "none"], opacity: [0.3, 1] }, SETTLE_MS);
    return () => animation?.cancel();
  }, [place]);
  return ref;
}

// A held Enter acts once.
addEventListener("keydown", (event) => event.key === "Enter" && event.repeat && event.preventDefault());
