// Runs the two graphs, away from the page's thread. Every decision is theirs.

import { pixelsOf } from "./pixels.js";

let ort;
let facts;
let model;
let plant;

async function fetched(...names) {
  const parts = [];
  for (const name of names) {
    const response = await fetch(name);
    if (!response.ok) throw new Error(`${name}: ${response.status}`);
    parts.push(await response.arrayBuffer());
  }
  const whole = new Uint8Array(parts.reduce((total, part) => total + part.byteLength, 0));
  let at = 0;
  for (const part of parts) {
    whole.set(new Uint8Array(part), at);
    at += part.byteLength;
  }
  return whole;
}

async function run(session, inputs) {
  const outputs = Object.entries(await session.run(inputs));
  return Object.fromEntries(outputs.map(([name, tensor]) => [name, Array.from(tensor.data, Number)]));
}

async function preview({ data, size }) {
  const picture = new ImageData(size, size);
  for (let at = 0; at < size * size; at++)
    picture.data.set([data[3 * at], data[3 * at + 1], data[3 * at + 2], 255], 4 * at);
  const canvas = new OffscreenCanvas(size, size);
  canvas.getContext("2d").putImageData(picture, 0, 0);
  return canvas.convertToBlob({ type: "image/jpeg" });
}

const JOBS = {
  async start(given) {
    facts = given;
    ort = await import(`./${facts.runtime.js}`);
    // Threads need headers that static hosts can't set.
    Object.assign(ort.env.wasm, { numThreads: 1, wasmBinary: await fetched(facts.runtime.wasm) });
    model = await ort.InferenceSession.create(await fetched(...facts.model));
    plant = await ort.InferenceSession.create(await fetched(facts.plant));
  },

  /** Null for a file that is no photo. */
  async look(file) {
    const { size } = facts;
    const data = await pixelsOf(file, facts).catch(() => null);
    if (!data) return null;
    const found = await run(model, {
      pixels: new ort.Tensor("uint8", new Uint8Array(data.buffer), [1, size, size, 3]),
    });
    const probabilities = [...found.probabilities, ...(found.grade_probabilities ?? [])];
    return {
      seen: { probabilities, status: found.status[0], far: found.far[0] },
      small: await preview({ data, size }),
    };
  },

  /** One answer for some leaves. `far` is that of the latest photos. */
  async decide({ leaves, far }) {
    const floats = (values, ...shape) => new ort.Tensor("float32", Float32Array.from(values), [...shape]);
    const { marks, confidence, status, elsewhere } = await run(plant, {
      probabilities: floats(
        leaves.flatMap((leaf) => leaf.probabilities),
        leaves.length,
        leaves[0].probabilities.length,
      ),
      statuses: floats(
        leaves.map((leaf) => leaf.status),
        leaves.length,
      ),
      far: floats(far, far.length),
    });
    return {
      labels: facts.classes.filter((_, at) => marks[at]),
      grade: facts.beside.find((_, at) => marks[facts.classes.length + at]) ?? null,
      confidence: confidence[0],
      status: facts.statuses[status[0]],
      elsewhere: Boolean(elsewhere[0]),
    };
  },
};

addEventListener("message", async ({ data: { job, given }, ports: [port] }) => {
  try {
    port.postMessage({ result: await JOBS[job](given) });
  } catch (error) {
    port.postMessage({ error: String(error) });
  }
  port.close();
});
