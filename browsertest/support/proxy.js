import { once } from "node:events";
import { createServer, request as forward } from "node:http";
import { pipeline } from "node:stream";

/**
 * Starts a forward proxy like those of strict networks: it passes HTTP, to this machine only, and
 * refuses the tunnel that a WebSocket needs.
 */
export async function proxyWithoutUpgrades() {
  const server = createServer((request, response) => {
    if (URL.parse(request.url)?.hostname !== "127.0.0.1") return response.writeHead(403).end();
    const upstream = forward(request.url, { method: request.method, headers: request.headers, agent: false }, (answer) => {
      response.writeHead(answer.statusCode, answer.headers).flushHeaders();
      pipeline(answer, response, () => {});
    });
    upstream.on("error", () => response.destroy());
    response.on("close", () => upstream.destroy());
    request.pipe(upstream);
  });
  for (const kind of ["connect", "upgrade"]) server.on(kind, (_, socket) => socket.on("error", () => {}).end("HTTP/1.1 403 Forbidden\r\n\r\n"));
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { server: `http://127.0.0.1:${server.address().port}`, close: () => server.close().closeAllConnections() };
}
