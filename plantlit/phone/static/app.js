// Ties the model, the records and the screens together.

import { keepOffline } from "./offline.js";
import { Records } from "./records.js";
import * as views from "./views.js";
import { $, element, Words } from "./words.js";
import { checksum, zipOf } from "./zip.js";

const SCREENS = ["check", "records", "about"];
const LATEST = 12; // The photos that tell whether this is a new place,
const LATELY = 12 * 3600e3; // if they were added within so many milliseconds.
const FRESH = 10 * 60e3; // An older photo, or position, isn't from here.
const PAGE = 20;

const facts = await (await fetch("app.json")).json();
const records = await Records.open();
const settings = `plantlit ${new URL(".", location).pathname} `;
const setting = (name) => localStorage.getItem(settings + name);
let words = await Words.of(facts, setting("language"));
let screen = "check";
let status = ["loading"];
let trouble = null;
let plants = []; // Those of the last photos that were added, each with its records and its answer.
let open = null; // The plant that takes the next photo too.
let listed = PAGE;
let position = null;
let watch = null;
let busy = 0;
let worker;

function remember(name, value) {
  try {
    localStorage.setItem(settings + name, value);
  } catch (error) {
    console.warn(error);
  }
}

function ask(job, given) {
  return new Promise((resolve, reject) => {
    const { port1, port2 } = new MessageChannel();
    worker.onerror = reject;
    port1.onmessage = ({ data }) => {
      port1.close();
      if (data.error) reject(new Error(data.error));
      else resolve(data.result);
    };
    worker.postMessage({ job, given }, [port2]);
  });
}

function draw() {
  document.documentElement.lang = words.language;
  for (const node of document.querySelectorAll("[data-word]")) node.textContent = words.say(node.dataset.word);
  for (const name of SCREENS) {
    $(name).hidden = screen !== name;
    $(`show-${name}`).setAttribute("aria-current", screen === name);
  }
  const problem = records.unstored ? ["full"] : trouble;
  $("trouble").hidden = !problem;
  $("trouble").textContent = problem && words.say(...problem);
  ({ check: drawCheck, records: drawRecords, about: () => $("facts").replaceChildren(...views.about(words, facts)) })[
    screen
  ]();
}

const leafOf = (record) => views.leaf(words, record, records.pictures(record), { confirm: accept, correct });

function drawCheck() {
  $("status").hidden = !status;
  $("status").textContent = status && words.say(...status);
  $("plot").placeholder = words.say("plot");
  $("plot").ariaLabel = words.say("plot");
  $("plots").replaceChildren(
    ...[...new Set(records.all.map(({ plot }) => plot))].map((plot) => element("option", {}, plot)),
  );
  $("next").hidden = !open;
  $("answers").replaceChildren(
    ...plants
      .slice(-PAGE)
      .reverse()
      .map(({ answer, leaves }) =>
        element("article", {}, views.verdict(words, answer, leaves.length), ...leaves.slice(-PAGE).map(leafOf)),
      ),
  );
}

function drawRecords() {
  const { all } = records;
  $("count").textContent = words.say("count", { count: all.length, unsaved: all.filter(({ saved }) => !saved).length });
  $("tallies").replaceChildren(...views.tallies(words, all));
  $("history").replaceChildren(
    element("h2", { hidden: !all.length }, words.say("latest")),
    ...all.slice(-listed).reverse().map(leafOf),
  );
  $("more").hidden = all.length <= listed;
  $("clear").hidden = !all.some(({ saved }) => saved);
  $("save").disabled = !all.length;
  $("share").disabled = !all.length;
}

async function decide(leaves, latest) {
  const now = Date.now();
  const recent = records.all
    .filter(({ model, added }) => model === facts.id && now - added < LATELY)
    .map(({ seen }) => seen);
  return ask("decide", { leaves, far: [...recent, ...latest].slice(-LATEST).map(({ far }) => far) });
}

async function add(file, place) {
  const found = await ask("look", file);
  if (!found) {
    trouble = ["unreadable", { name: file.name }];
    return;
  }
  const bytes = new Uint8Array(await file.arrayBuffer());
  const added = Date.now();
  const id = `${new Date(added).toISOString().replace(/\D/g, "")}-${crypto.getRandomValues(new Uint32Array(1))[0].toString(36)}`;
  const plant = open ?? { id, leaves: [] };
  const record = {
    id,
    added,
    time: new Date(file.lastModified || added).toISOString(),
    plot: place.plot,
    plant: plant.id,
    position: place.taken || added - file.lastModified < FRESH ? place.position : null,
    model: facts.id,
    seen: found.seen,
    answer: await decide([found.seen], [found.seen]),
    confirmed: null,
    saved: false,
    ending: /\.(jpe?g|png|webp|gif|bmp|avif|hei[cf]|tiff?)$/i.exec(file.name)?.[1].toLowerCase() ?? "jpg",
    bytes: bytes.length,
    crc: checksum(bytes),
  };
  await records.add(record, { whole: new Blob([bytes]), small: found.small });
  plant.leaves.push(record);
  plant.answer = await decide(
    plant.leaves.map(({ seen }) => seen),
    [],
  );
  if (!plants.includes(plant)) plants.push(plant);
  open = $("same").checked ? plant : null;
}

async function addAll(files, place) {
  trouble = null;
  plants = open ? [open] : [];
  for (const [at, file] of files.entries()) {
    status = ["working", { at: at + 1, total: files.length }];
    draw();
    await add(file, place);
  }
  // The later photos may show that the first were from a new place too.
  for (const plant of plants.at(-1)?.answer.elsewhere ? plants : []) {
    for (const record of plant.leaves) await records.change([record], { answer: await decide([record.seen], []) });
    plant.answer = await decide(
      plant.leaves.map(({ seen }) => seen),
      [],
    );
  }
  status = null;
  navigator.storage?.persist?.();
}

async function accept(record) {
  const { labels, grade } = record.answer;
  await records.change([record], { confirmed: { labels, grade }, saved: false });
  draw();
}

async function correct(record) {
  const [button, chosen] = await views.askForLabel(words, facts, record.confirmed);
  if (button === "delete" && confirm(words.say("ask_delete"))) await remove([record]);
  if (["done", "unset"].includes(button))
    await records.change([record], { confirmed: button === "done" ? chosen : null, saved: false });
  draw();
}

async function remove(gone) {
  await records.remove(gone);
  [plants, open, status] = [[], null, null];
}

async function send(deliver) {
  const { file, held } = await zipOf(records);
  await deliver(file);
  await records.change(held, { saved: true });
  const count = records.all.filter(({ saved }) => !saved).length;
  trouble = count ? ["zip_limit", { count }] : null;
  draw();
}

function download(file) {
  const link = element("a", { href: URL.createObjectURL(file), download: file.name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 600e3);
}

function locate() {
  remember("locate", $("locate").checked);
  if (watch !== null) navigator.geolocation.clearWatch(watch);
  [watch, position] = [null, null];
  if (!$("locate").checked) return;
  const lost = () => {
    [position, trouble] = [null, ["no_position"]];
    draw();
  };
  const found = (fix) => {
    position = fix;
  };
  watch = navigator.geolocation.watchPosition(found, lost, { enableHighAccuracy: true });
}

/** Work on photos goes in order, and waits for the model. */
let turn = Promise.resolve();
function inTurn(work) {
  busy++;
  turn = turn
    .then(work)
    .catch((error) => {
      console.warn(error);
      [status, trouble] = [null, ["failed"]];
    })
    .then(() => {
      busy--;
      draw();
    });
}

for (const name of SCREENS) {
  $(`show-${name}`).onclick = () => {
    screen = name;
    draw();
  };
}
for (const [button, input] of [
  [$("take"), $("camera")],
  [$("pick"), $("files")],
]) {
  button.onclick = () => input.click();
  input.onchange = () => {
    const files = [...input.files];
    const here =
      position && Date.now() - position.timestamp < FRESH
        ? [position.coords.latitude, position.coords.longitude]
        : null;
    const place = { plot: $("plot").value.trim(), position: here, taken: input === $("camera") };
    input.value = "";
    if (files.length) inTurn(() => addAll(files, place));
  };
}
const closePlant = () => inTurn(() => (open = null));
$("next").onclick = closePlant;
$("same").onchange = closePlant;
$("plot").oninput = () => remember("plot", $("plot").value);
$("plot").onchange = () => (open = null);
$("locate").onchange = locate;
$("more").onclick = () => {
  listed += PAGE;
  draw();
};
$("save").onclick = () => send(download);
$("share").onclick = () =>
  send((file) =>
    // Some browsers say that they can share a zip, and then refuse.
    navigator
      .share({ files: [file] })
      .catch((error) => (error.name === "AbortError" ? Promise.reject(error) : download(file))),
  ).catch(console.warn);
$("clear").onclick = async () => {
  const saved = records.all.filter((record) => record.saved);
  if (confirm(words.say("ask_clear", { count: saved.length }))) await remove(saved);
  draw();
};
$("language").onchange = async () => {
  remember("language", $("language").value);
  words = await Words.of(facts, $("language").value);
  draw();
};
addEventListener("beforeunload", (event) => records.unstored && event.preventDefault());

document.title = facts.title;
$("title").textContent = facts.title;
$("share").hidden = !navigator.canShare?.({ files: [new File([""], "a.zip", { type: "application/zip" })] });
$("language").append(
  ...Object.entries(facts.languages).map(([value, name]) =>
    element("option", { value, selected: value === words.language }, name),
  ),
);
$("plot").value = setting("plot") ?? "";
$("locate").checked = setting("locate") === "true";
locate();
draw();
inTurn(async () => {
  // A new release is taken up at once if nothing is going on, and else at the next start.
  const offline = await keepOffline(() => {
    if (!plants.length && !records.unstored && busy <= (status?.[0] === "loading" ? 1 : 0)) location.reload();
  });
  worker = new Worker("worker.js", { type: "module" });
  await ask("start", facts);
  status = [offline ? "ready" : "ready_online"];
});
