import { endOfClick } from "./dom.js";

/** GET without a body, POST with one. An error's message is for the reader, and `isRefusal` if the input was bad. */
export async function call(route, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`api/${route}`, body && post).catch(() => {
    throw new Error("the server does not answer");
  });
  const content = await response.json().catch(() => undefined);
  await endOfClick();
  if (response.ok && content !== undefined) return content;
  const message = content?.error ?? `the server's reply cannot be read (status ${response.status})`;
  throw Object.assign(new Error(message), { isRefusal: response.status === 400 });
}
