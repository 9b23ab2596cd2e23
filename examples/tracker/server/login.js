// Who is asking. A cookie keeps the login, and the bridge is shown short-lived JWTs.

import { Router } from "express";
import { SignJWT } from "jose";

/** @import { RequestHandler } from "express" */
/** @import { Settings } from "./app.js" */

const COOKIE = "tracker";

/** @type {(secret: string, user: { name: string, tenant: string }) => Promise<string>} */
export const signToken = (secret, { name, tenant }) =>
  new SignJWT({ tenant }).setSubject(name).setIssuedAt().setExpirationTime("5 minutes")
    .setProtectedHeader({ alg: "HS256" }).sign(new TextEncoder().encode(secret));

/** @type {(settings: Settings) => Router} */
export function logins({ db, bridge, secret }) {
  const router = Router();

  /** @param {unknown} cookie */
  const find = async (cookie) => {
    if (typeof cookie !== "string" || !/^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/.test(cookie)) return;
    const { rows } = await db.query("select id, name, tenant from logins join users using (name) where secret = $1 and expires_at > now()", [cookie]);
    return rows[0];
  };

  // A real app checks a password here, or asks its identity provider.
  router.post("/login", async (request, response) => {
    const { rows: [login] } = await db.query("insert into logins (name) select name from users where name = $1 returning secret", [request.body.name]);
    if (!login) return void response.status(422).send("there is no such user");
    const earlier = await find(request.cookies[COOKIE]);
    await db.query("delete from logins where id = $1 or expires_at < now()", [earlier?.id]);
    response.cookie(COOKIE, login.secret, { httpOnly: true, sameSite: "strict", secure: request.secure }).sendStatus(204);
  });

  router.get("/login", async (request, response) => {
    const login = await find(request.cookies[COOKIE]);
    response.type("json").json(login ? { ...login, bridge } : null);
  });

  /**
   * All tabs share the cookie, so a page names the login that it was made for. An old tab then cannot act as the next user.
   * @type {RequestHandler}
   */
  const requireLogin = async (request, response, next) => {
    const login = await find(request.cookies[COOKIE]);
    if (!login || login.id !== request.get("Login")) return void response.status(401).send("you are no longer logged in");
    response.locals.login = login;
    next();
  };
  router.use(requireLogin);

  router.delete("/login", async (_, response) => {
    await db.query("delete from logins where id = $1", [response.locals.login.id]);
    response.clearCookie(COOKIE).sendStatus(204);
  });

  router.get("/token", async (_, response) => void response.send(await signToken(secret, response.locals.login)));

  return router;
}
