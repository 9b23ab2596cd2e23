// Small pieces that several views use.

import type { CSSProperties, FormEvent, ReactNode } from "react";
import type { Issue } from "./rows";

export const STATUSES: Issue["status"][] = ["open", "started", "done"];
export const PRIORITIES: Issue["priority"][] = ["high", "normal", "low"];

export function Avatar({ name }: { name: string }) {
  const hue = [...name].reduce((sum, letter) => sum * 7 + letter.charCodeAt(0), 0) % 360;
  return <span className="avatar" aria-hidden style={{ "--hue": hue } as CSSProperties} data-initial={name[0]} />;
}

const dates = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

export const Byline = ({ author, created_at }: Pick<Issue, "author" | "created_at">) => (
  <small>{author} · <time dateTime={created_at}>{dates.format(new Date(created_at))}</time></small>
);

export function Select<Value extends string>(props: { label: string; value: Value; options: readonly Value[]; onChange(value: Value): void }) {
  return (
    <label className="select">
      <span>{props.label}</span>
      <select aria-label={props.label} value={props.value} onChange={({ target }) => props.onChange(target.value as Value)}>
        {props.options.map((option) => <option key={option}>{option}</option>)}
      </select>
    </label>
  );
}

/** A form for one line of text. It is empty again at once, so a second Enter sends nothing. */
export function TextForm(props: { label: string; verb: string; maxLength: number; initial?: string; onSubmit(text: string): void; children?: ReactNode }) {
  function submit(event: FormEvent<HTMLFormElement>) {
    event.preventDefault();
    props.onSubmit(String(new FormData(event.currentTarget).get("text")).trim());
    event.currentTarget.reset();
  }
  return (
    <form onSubmit={submit}>
      <input
        name="text" aria-label={props.label} placeholder={props.label} defaultValue={props.initial} autoFocus={props.initial !== undefined}
        required pattern=".*\S.*" title="Enter more than spaces." maxLength={props.maxLength} autoComplete="off"
      />
      <button className="primary">{props.verb}</button>
      {props.children}
    </form>
  );
}
