// The app's server: its page, its login and its writes.

import cookieParser from "cookie-parser";
import express from "express";
import { logins } from "./login.js";
import { writes } from "./writes.js";

/**
 * @typedef {object} Settings
 * @property {import("pg").Pool} db
 * @property {string} bridge The address at which browsers reach the bridge.
 * @property {string} secret The bridge's `auth.jwt.secret`.
 * @property {string} pages The directory that Vite has built.
 */

/** @type {Record<string, string>} By the name of a constraint in schema.sql. */
const REFUSALS = {
  issues_title_check: "a title needs 1 to 200 characters",
  comments_body_check: "a comment needs 1 to 2,000 characters",
  comments_tenant_issue_id_fkey: "that issue has been deleted",
};

/** @type {import("express").ErrorRequestHandler} */
const explain = (error, _, response, next) => {
  // Postgres's classes 22 and 23 are bad values and broken constraints.
  if (/^2[23]/.test(error.code)) response.status(422).send(REFUSALS[error.constraint] ?? error.message);
  else if (error.expose) response.status(error.status).send(error.message);
  else next(error);
};

/** @param {Settings} settings */
export function createApp(settings) {
  const app = express();
  app.use(express.static(settings.pages));
  app.use(cookieParser(), express.json(), (request, response, next) => {
    request.body ??= {};
    response.set("Cache-Control", "no-store").type("text/plain");
    next();
  });
  app.use("/api", logins(settings), writes(settings), explain);
  return app;
}
