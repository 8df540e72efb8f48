// Remembers what the page showed at each entry of the browser's history. It stays in this tab, and out of the address.

const STORAGE_KEY = "egat-medqa-views-1";
const MAX_ENTRIES = 50;

/** A browser may deny storage or run out of it. Back and Forward then still work, until the page is reloaded. */
function withStorage(action) {
  try {
    return action(sessionStorage);
  } catch {
    return null;
  }
}

export class History {
  #states = new Map(withStorage((storage) => JSON.parse(storage.getItem(STORAGE_KEY))));
  #id;

  /** `save()` returns the page's state. `restore(state)` shows one, and gets undefined at an address that is new. */
  constructor(save, restore) {
    this.save = save;
    addEventListener("popstate", () => {
      this.#leave();
      restore(this.arrive());
    });
    addEventListener("pagehide", () => this.#store());
    // A phone may discard a hidden tab without another event.
    document.addEventListener("visibilitychange", () => this.#store());
  }

  /** The state that was saved at the current entry. */
  arrive() {
    this.#id = history.state ?? Math.random();
    history.replaceState(this.#id, "");
    return this.#states.get(this.#id);
  }

  push(hash) {
    this.#leave();
    history.pushState(null, "", location.pathname + location.search + hash);
    this.arrive();
  }

  #leave() {
    this.#states.delete(this.#id);
    this.#states.set(this.#id, this.save());
  }

  #store() {
    this.#leave();
    withStorage((storage) => storage.setItem(STORAGE_KEY, JSON.stringify([...this.#states].slice(-MAX_ENTRIES))));
  }
}
