// Keeps the app for use with no network. The export puts `FILES`, each file's hash by its name, before this.

const PREFIX = `plantlit ${registration.scope} `;
const NAMED_BY_CONTENT = /-[0-9a-f]{12}\./;
const release = crypto.subtle
  .digest("SHA-256", new TextEncoder().encode(JSON.stringify(FILES)))
  .then((hash) => PREFIX + new BigUint64Array(hash)[0].toString(36));

// All or nothing: a release that is half uploaded, or half fetched, leaves the last one in place.
async function install() {
  const cache = await caches.open(await release);
  for (const [name, hash] of Object.entries(FILES)) {
    const had = NAMED_BY_CONTENT.test(name) && (await caches.match(name));
    // Some hosts rewrite pages and pictures, and git may change a text's line ends.
    const integrity = /\.(bin|wasm)$|^app\.json$/.test(name) ? `sha256-${hash}` : "";
    const response = had || (await fetch(name, { cache: "reload", integrity }));
    if (!response.ok) throw new Error(`${name}: ${response.status}`);
    // A copy, as a browser won't show a page that was reached by a redirect.
    await cache.put(
      name,
      new Response(await response.blob(), { headers: { "Content-Type": response.headers.get("Content-Type") ?? "" } }),
    );
  }
  await skipWaiting();
}

async function activate() {
  const ours = await release;
  for (const name of await caches.keys()) {
    if (name.startsWith(PREFIX) && name !== ours) await caches.delete(name);
  }
  await clients.claim();
}

async function answer(request) {
  const address = request.url.split(/[?#]/)[0];
  const cache = await caches.open(await release);
  return (await cache.match(address === registration.scope ? "index.html" : address)) ?? fetch(request);
}

addEventListener("install", (event) => event.waitUntil(install()));
addEventListener("activate", (event) => event.waitUntil(activate()));
addEventListener("fetch", (event) => event.respondWith(answer(event.request)));
