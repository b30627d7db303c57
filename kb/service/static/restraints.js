// Input for other programs, from a sequence or a file.
import { byId, changedFields, grouped, queryString, request, restoreFields } from "./common.js";

const UBIQUITIN = "MQIFVKTLTGKTITLEVEPSDTIENVKAKIQDKEGIPPDQQRLIFAGKQLEDGRTLSDYNIQKESTLHLVLRLRGG";
const PROGRAMS = { xplor: "Xplor-NIH", rosetta: "Rosetta", openmm: "OpenMM", tsv: "Table (TSV)" };
const PREVIEW_LINES = 28;

export function restraintsView(choices) {
  const form = byId("restraints").querySelector("form");
  const { kind, format, sequence } = form.elements;
  const [file, download] = [byId("file"), byId("download")];

  function fitControls(wanted = format.value) {
    const names = choices.formats[kind.value];
    format.replaceChildren(...names.map((name) => new Option(PROGRAMS[name] ?? name.toUpperCase(), name)));
    format.value = names.includes(wanted) ? wanted : names[0];
    for (const row of form.querySelectorAll("[data-kind]")) row.hidden = row.dataset.kind !== kind.value;
  }

  function typeIn(text) {
    file.value = "";
    sequence.value = text;
    form.dispatchEvent(new Event("input"));
  }

  kind.addEventListener("input", () => fitControls());
  sequence.addEventListener("input", () => (file.value = ""));
  file.addEventListener("input", () => (sequence.value = ""));
  byId("example").onclick = () => typeIn(UBIQUITIN);
  byId("forget-file").onclick = () => typeIn("");

  return {
    restore(fields) {
      restoreFields(form, fields);
      fitControls(fields.get("format"));
      if (sequence.value) file.value = "";
    },
    fields: () => changedFields(form),
    async show(signal) {
      const body = file.files[0] ?? sequence.value.trim();
      byId("file-note").hidden = !file.files.length;
      byId("no-output").hidden = false;
      byId("no-output").textContent = body ? "Writing the file…" : "Paste a sequence to get input for CNS, CHARMM and other programs.";
      byId("output").hidden = true; // the last file must not pass for the one now asked for
      if (!body) return;
      const options = changedFields(form).filter(([name]) => !["kind", "format", "sequence"].includes(name));
      const url = `api/v1/${kind.value}?${queryString([["format", format.value], ...options])}`;
      try {
        await offer(await request(url, { method: "POST", body, signal }), signal);
      } finally {
        if (!signal.aborted) byId("no-output").hidden = true;
      }
    },
  };

  async function offer(response, signal) {
    const blob = await response.blob();
    const beginning = await blob.slice(0, 10_000).text();
    signal.throwIfAborted();
    const header = (name) => response.headers.get(name);
    const instructions = JSON.parse(header("kb-instructions"));
    URL.revokeObjectURL(download.href);
    download.href = URL.createObjectURL(blob);
    download.download = header("content-disposition").match(/"(.*)"/)[1];
    download.textContent = `Download ${download.download}`;
    byId("output-size").textContent = `${grouped(Number(header("kb-distances")))} distances, ${grouped(Math.ceil(blob.size / 1000))} kB`;
    byId("output-warnings").textContent = JSON.parse(header("kb-warnings")).map((line) => `Warning: ${line}`).join("\n");
    byId("instructions").textContent = instructions.join("\n");
    byId("usage").hidden = !instructions.length;
    byId("preview").textContent = beginning.split("\n").slice(0, PREVIEW_LINES).join("\n");
    byId("beginning").hidden = blob.type === "application/zip";
    byId("output").hidden = false;
  }
}
