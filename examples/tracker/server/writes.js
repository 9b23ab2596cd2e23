// The writes. They are plain SQL, and each is safe to repeat. There are no reads: pages get their rows from the bridge.

import { Router } from "express";

/** @type {(settings: import("./app.js").Settings) => Router} */
export function writes({ db }) {
  const router = Router();

  router.put("/issues/:id", async ({ params: { id }, body: { title, priority } }, response) => {
    const { tenant, name } = response.locals.login;
    await db.query(
      "insert into issues (id, tenant, author, title, priority) values ($1, $2, $3, $4, $5) on conflict (tenant, id) do nothing",
      [id, tenant, name, title, priority],
    );
    response.sendStatus(204);
  });

  router.patch("/issues/:id", async ({ params: { id }, body: { title, status, priority } }, response) => {
    const { rowCount } = await db.query(
      "update issues set title = coalesce($3, title), status = coalesce($4, status), priority = coalesce($5, priority) where id = $1 and tenant = $2",
      [id, response.locals.login.tenant, title, status, priority],
    );
    if (rowCount) response.sendStatus(204);
    else response.status(404).send("that issue has been deleted");
  });

  router.delete("/issues/:id", async ({ params: { id } }, response) => {
    await db.query("delete from issues where id = $1 and tenant = $2", [id, response.locals.login.tenant]);
    response.sendStatus(204);
  });

  router.put("/comments/:id", async ({ params: { id }, body: { issue_id, body } }, response) => {
    const { tenant, name } = response.locals.login;
    await db.query(
      "insert into comments (id, tenant, author, issue_id, body) values ($1, $2, $3, $4, $5) on conflict do nothing",
      [id, tenant, name, issue_id, body],
    );
    response.sendStatus(204);
  });

  return router;
}
