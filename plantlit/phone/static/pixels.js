// From a file to the model's pixels, as plantlit's own decoder makes them. A canvas would shrink a photo another way.

const STRIP = 256; // Rows drawn at once: large canvases fail on phones.

/** Bytes of RGB, `size` a side. `centre`, if given, is the share of the short side that a central square keeps. */
export async function pixelsOf(file, { size, centre }) {
  const bitmap = await createImageBitmap(file, { imageOrientation: "from-image", colorSpaceConversion: "none" });
  try {
    const start = new Uint8Array(await file.slice(0, 2).arrayBuffer());
    const room = Math.min(bitmap.width, bitmap.height) / Math.round(size / (centre ?? 1));
    // A JPEG is decoded at a half, a quarter or an eighth, where that leaves enough pixels.
    const factor = start[0] === 0xff && start[1] === 0xd8 ? ([8, 4, 2].find((one) => one <= room) ?? 1) : 1;
    const { data, width, height } = reduced(bitmap, factor);
    const side = centre && Math.max(1, Math.round(Math.min(width, height) * centre));
    const [across, down] = [width, height].map((whole) =>
      taps(side ? (whole - side) >> 1 : 0, side || whole, whole, size),
    );
    return turned(turned(data, width, height, across), height, size, down);
  } finally {
    bitmap.close();
  }
}

/** The mean of each square of `factor` pixels a side. What is transparent becomes white. */
function reduced(bitmap, factor) {
  const [width, height] = [bitmap.width, bitmap.height].map((side) => Math.ceil(side / factor));
  const canvas = new OffscreenCanvas(bitmap.width, STRIP).getContext("2d", { willReadFrequently: true });
  const data = new Uint8ClampedArray(3 * width * height);
  canvas.fillStyle = "#fff";
  for (let top = 0; top < bitmap.height; top += STRIP) {
    const rows = Math.min(STRIP, bitmap.height - top);
    canvas.fillRect(0, 0, bitmap.width, STRIP);
    canvas.drawImage(bitmap, 0, -top);
    const strip = canvas.getImageData(0, 0, bitmap.width, rows).data;
    shrink(strip, bitmap.width, rows, factor, data.subarray((3 * width * top) / factor));
  }
  return { data, width, height };
}

function shrink(strip, width, rows, factor, out) {
  let to = 0;
  for (let top = 0; top < rows; top += factor) {
    const bottom = Math.min(top + factor, rows);
    for (let left = 0; left < width; left += factor) {
      const across = Math.min(factor, width - left);
      let red = 0;
      let green = 0;
      let blue = 0;
      for (let y = top; y < bottom; y++) {
        for (let at = 4 * (y * width + left), end = at + 4 * across; at < end; at += 4) {
          red += strip[at];
          green += strip[at + 1];
          blue += strip[at + 2];
        }
      }
      const count = across * (bottom - top);
      out[to++] = red / count;
      out[to++] = green / count;
      out[to++] = blue / count;
    }
  }
}

/** For each new pixel, its first old one and their weights: a bicubic filter, widened by how much it shrinks. */
function taps(start, length, whole, size) {
  const scale = length / size;
  const reach = Math.max(scale, 1);
  return Array.from({ length: size }, (_, at) => {
    const middle = start + (at + 0.5) * scale;
    const first = Math.max(0, Math.trunc(middle - 2 * reach + 0.5));
    const weights = Array.from({ length: Math.min(whole, Math.trunc(middle + 2 * reach + 0.5)) - first }, (_, step) => {
      const x = Math.abs((first + step + 0.5 - middle) / reach);
      return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? ((2.5 - 0.5 * x) * x - 4) * x + 2 : 0;
    });
    const sum = weights.reduce((total, weight) => total + weight);
    return { first, weights: Float64Array.from(weights, (weight) => weight / sum) };
  });
}

/** Resizes each row, and writes it as a column. Done twice, that resizes the picture. */
function turned(data, width, height, columns) {
  const out = new Uint8ClampedArray(3 * columns.length * height);
  for (const [x, { first, weights }] of columns.entries()) {
    for (let line = 0; line < 3 * height; line++) {
      const from = 3 * (Math.trunc(line / 3) * width + first) + (line % 3);
      let sum = 0;
      for (let step = 0; step < weights.length; step++) sum += weights[step] * data[from + 3 * step];
      out[3 * x * height + line] = sum;
    }
  }
  return out;
}
