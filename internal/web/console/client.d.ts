// The bridge serves the client at /client.js, which is where the assets import it from.
export * from "../../../client/jetbridge.js";
