// The records and their photos, in the browser's database. What it can't take is held in memory, and tried again.

const STORES = ["records", "photos"];
const asked = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

export class Records {
  /** Oldest first. */
  all = [];
  #waiting = new Map();
  #database;

  /** With no database to be had, everything waits in memory. */
  static async open() {
    const self = new Records();
    try {
      const request = indexedDB.open(`plantlit ${new URL(".", location).pathname}`);
      request.onupgradeneeded = () => {
        for (const name of STORES) request.result.createObjectStore(name);
      };
      self.#database = await asked(request);
      self.all = await asked(self.#database.transaction("records").objectStore("records").getAll());
    } catch (error) {
      console.warn(error);
    }
    return self;
  }

  get unstored() {
    return this.#waiting.size;
  }

  /** `pictures` are the photo's `whole` file and a `small` one. */
  add(record, pictures) {
    this.all.push(record);
    this.#waiting.set(record, pictures);
    return this.#store();
  }

  change(records, fields) {
    for (const record of records) this.#waiting.set(Object.assign(record, fields), this.#waiting.get(record));
    return this.#store();
  }

  async remove(records) {
    await this.#write((...stores) => {
      for (const store of stores) for (const { id } of records) store.delete(id);
    }).catch((error) => {
      if (this.#database) throw error;
    });
    const gone = new Set(records);
    this.all = this.all.filter((record) => !gone.has(record));
    for (const record of gone) this.#waiting.delete(record);
    await this.#store();
  }

  async pictures(record) {
    return (
      this.#waiting.get(record) ?? asked(this.#database.transaction("photos").objectStore("photos").get(record.id))
    );
  }

  async #store() {
    for (const [record, pictures] of this.#waiting) {
      try {
        await this.#write((records, photos) => {
          records.put(record, record.id);
          if (pictures) photos.put(pictures, record.id);
        });
        this.#waiting.delete(record);
      } catch (error) {
        console.warn(error);
      }
    }
  }

  #write(work) {
    return new Promise((resolve, reject) => {
      const transaction = this.#database.transaction(STORES, "readwrite", { durability: "strict" });
      transaction.oncomplete = resolve;
      transaction.onabort = () => reject(transaction.error);
      try {
        work(...STORES.map((name) => transaction.objectStore(name)));
      } catch (error) {
        transaction.abort();
        reject(error);
      }
    });
  }
}
