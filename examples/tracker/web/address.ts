// The filters and the open issue are in the address, so a reload or a shared link shows the same.

import { useSyncExternalStore } from "react";

const subscribe = (listener: () => void) => (addEventListener("popstate", listener), () => removeEventListener("popstate", listener));

/** Returns one parameter of the address. With `choices`, any other value gives the first of them. */
export function useParameter<Value extends string = string>(name: string, choices?: readonly Value[]): Value {
  const value = useSyncExternalStore(subscribe, () => new URLSearchParams(location.search).get(name) ?? "") as Value;
  return !choices || choices.includes(value) ? value : choices[0];
}

export function setParameter(name: string, value: string) {
  const parameters = new URLSearchParams(location.search);
  if (value) parameters.set(name, value);
  else parameters.delete(name);
  // Back closes an issue, but does not step through filters.
  history[name === "issue" ? "pushState" : "replaceState"](null, "", `?${parameters}`);
  dispatchEvent(new Event("popstate"));
}
