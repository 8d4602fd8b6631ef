// Storing the app on the phone, and taking up a new release.

/** Resolves, once that is known, to whether the app will work with no network. */
export async function keepOffline(onNewRelease) {
  const workers = navigator.serviceWorker;
  if (!workers) return false;
  if (workers.controller) {
    workers.addEventListener("controllerchange", onNewRelease);
    // Both fail with no network, which is fine.
    workers
      .register("sw.js", { updateViaCache: "none" })
      .then((found) => found.update())
      .catch(() => {});
    return true;
  }
  const { installing, waiting, active } = await workers.register("sw.js", { updateViaCache: "none" }).catch(() => ({}));
  const worker = installing ?? waiting;
  if (!worker) return Boolean(active);
  return new Promise((resolve) => {
    worker.onstatechange = () => {
      if (["activated", "redundant"].includes(worker.state)) resolve(worker.state === "activated");
    };
  });
}
