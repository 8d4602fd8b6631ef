// The zip that goes back to plantlit: a folder for each plot, and one table.

const MOST_BYTES = 2e9;
const MOST_PHOTOS = 60000;
const COLUMNS = "path,label,grade,chosen_by,group,plot,time,latitude,longitude,answer,answer_grade,answer_status,model";
const CRC = Int32Array.from({ length: 256 }, (_, byte) => {
  let value = byte;
  for (let bit = 0; bit < 8; bit++) value = value & 1 ? 0xedb88320 ^ (value >>> 1) : value >>> 1;
  return value;
});

export function checksum(bytes) {
  let value = -1;
  for (let at = 0; at < bytes.length; at++) value = CRC[(value ^ bytes[at]) & 255] ^ (value >>> 8);
  return ~value >>> 0;
}

/** The file, and the records that it holds: all of them or, past the limit, the unsaved ones first. */
export async function zipOf(records) {
  const held = [];
  let bytes = 0;
  for (const record of records.all.toSorted((a, b) => a.saved - b.saved)) {
    bytes += record.bytes;
    if (held.length && (bytes > MOST_BYTES || held.length >= MOST_PHOTOS)) break;
    held.push(record);
  }
  const leaves = new Map();
  for (const { plant } of held) leaves.set(plant, (leaves.get(plant) ?? 0) + 1);
  const lines = held.map((record) => row(record, leaves.get(record.plant) > 1).map(cell));
  const table = new TextEncoder().encode(`\ufeff${[COLUMNS, ...lines].join("\n")}\n`);
  const entries = [{ name: "plantlit-records.csv", content: new Blob([table]), crc: checksum(table) }];
  for (const record of held)
    entries.push({ name: pathOf(record), content: (await records.pictures(record)).whole, crc: record.crc });
  const name = `plantlit-${new Date().toISOString().slice(0, 19).replaceAll(":", "-")}.zip`;
  return { file: new File(zipped(entries), name, { type: "application/zip" }), held };
}

/** A plot's folder has a name that every system takes, and that none hides. */
function pathOf({ plot, id, ending }) {
  const name = plot.replace(/[^\p{L}\p{M}\p{N} ()-]/gu, "_").trim();
  return `${name ? name.replace(/^(?=(con|prn|aux|nul|com\d|lpt\d)$|_)/i, "plot ") : "no plot"}/${id}.${ending}`;
}

/** Only what the user has confirmed is a label. */
function row(record, grouped) {
  const { confirmed, answer, position } = record;
  const label = ({ labels }) => labels.toSorted().join("|") || "none";
  return [
    pathOf(record),
    ...(confirmed ? [label(confirmed), confirmed.grade, "field"] : ["", "", ""]),
    grouped ? `plant ${record.plant}` : "",
    record.plot,
    record.time,
    ...(position ?? ["", ""]),
    label(answer),
    answer.grade,
    answer.status,
    record.model,
  ];
}

/** Text that a spreadsheet would run as a formula gets an apostrophe, as in plantlit's own tables. */
function cell(value) {
  return typeof value === "number"
    ? value
    : `"${(value ?? "").replace(/^(?='*[-=+@\t\r])/, "'").replaceAll('"', '""')}"`;
}

/** The parts of a zip with no compression. Photos stay where they are, so memory stays flat. */
function zipped(entries) {
  const now = new Date();
  const day = ((now.getFullYear() - 1980) << 9) | ((now.getMonth() + 1) << 5) | now.getDate();
  const [body, directory] = [[], []];
  let [offset, listed] = [0, 0];
  for (const { name, content, crc } of entries) {
    const path = new TextEncoder().encode(name);
    const shared = [20, 0x800, 0, 0, day, ...long(crc), ...long(content.size), ...long(content.size), path.length, 0];
    body.push(words(...long(0x04034b50), ...shared), path, content);
    directory.push(words(...long(0x02014b50), 20, ...shared, 0, 0, 0, 0, 0, ...long(offset)), path);
    offset += 30 + path.length + content.size;
    listed += 46 + path.length;
  }
  const end = words(...long(0x06054b50), 0, 0, entries.length, entries.length, ...long(listed), ...long(offset), 0);
  return [...body, ...directory, end];
}

const long = (value) => [value & 0xffff, value >>> 16];
const words = (...values) => Uint8Array.from(values.flatMap((value) => [value & 255, value >>> 8]));
