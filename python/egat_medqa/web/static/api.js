/** GET without a body, POST with one. A failure throws an error whose message is for the reader. */
export async function call(route, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`api/${route}`, body && post).catch(() => {
    throw new Error("the server does not answer");
  });
  const content = await response.json().catch(() => ({ error: response.statusText }));
  if (!response.ok) throw new Error(content.error);
  return content;
}
