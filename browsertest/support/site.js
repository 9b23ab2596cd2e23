import { once } from "node:events";
import { createServer } from "node:http";

/** Serves an app's origin, by default a blank page, and returns its address. */
export async function site(t, handler = html("")) {
  const server = createServer(handler);
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

export const html = (body) => (_, response) => response.setHeader("Content-Type", "text/html; charset=utf-8").end(`<!doctype html>${body}`);
