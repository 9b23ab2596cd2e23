// Keeps the page's table equal to a topic's state. The body names the topic and its bridge's port.
const { topic, port } = document.body.dataset;
const bridge = `http://${location.hostname}:${port}`;
const status = document.getElementById("status");

/** The bridge serves the client, and may still be starting. A browser remembers a failed import, hence the query. */
async function loadClient() {
  for (let attempt = 0; ; attempt++) {
    try {
      return await import(`${bridge}/client.js?${attempt}`);
    } catch {
      status.textContent = `waiting for the bridge at ${bridge}`;
      await new Promise((resolve) => setTimeout(resolve, 1000));
    }
  }
}

/** @param {{ key: string, value: unknown }} entity */
function rowOf({ key, value }) {
  const row = document.createElement("tr");
  row.insertCell().textContent = key;
  row.insertCell().textContent = JSON.stringify(value);
  return row;
}

const { connect } = await loadClient();
const store = connect(bridge).state({ topic });
store.subscribe(() => {
  const entities = store.getSnapshot().toSorted((a, b) => a.key.localeCompare(b.key, "en", { numeric: true }));
  document.querySelector("tbody").replaceChildren(...entities.map(rowOf));
  status.textContent = store.getStatus().phase;
});
