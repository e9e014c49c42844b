import { Dialog } from "@jupyterlab/apputils";
import { NotebookPanel } from "@jupyterlab/notebook";
import { Widget } from "@lumino/widgets";

import { button, element } from "./dom";
import { Proof } from "./proof";

const LABELS = {
  running: "Verifying…",
  reproduced: "Reproduced",
  differs: "Differs",
  failed: "Failed",
  unverified: "Unverified",
};
const CLAIM = "This is what the file claims. It has not been verified here.";

function isQualified({ result, state }: Proof): boolean {
  return state !== "fresh" && result.verdict !== "running" && result.verdict !== "unverified";
}

export function labelOf(proof: Proof): string {
  const { verdict, warning } = proof.result;
  if (isQualified(proof)) {
    return `${LABELS[verdict]} (${proof.state === "claim" ? "claimed" : "stale"})`;
  }
  return warning ? `${LABELS[verdict]}: ${warning}` : LABELS[verdict];
}

function diff(detail: string): HTMLElement {
  const lines = detail.split("\n").map((line) => {
    const name = line.startsWith("+") ? "added" : line.startsWith("-") ? "removed" : "line";
    return element("div", `Verdict-${name}`, line || " ");
  });
  return element("pre", "", ...lines);
}

function goTo({ content }: NotebookPanel, id: string): void {
  const index = content.widgets.findIndex((cell) => cell.model.id === id);
  if (index >= 0) {
    content.activeCellIndex = index;
    void content.scrollToItem(index).then(() => content.activate());
  }
}

/** The verdict's causes, and the cells that differ. */
export async function showVerdict(proof: Proof, view: NotebookPanel): Promise<void> {
  const { causes = [], reason = "", evidence = [], notes = [], cells = [] } = proof.result;
  const caveat = isQualified(proof) ? (proof.whyStale ?? CLAIM) : "";
  const texts = [caveat, causes.length ? `Cause: ${causes.join(", ")}` : "", reason, ...evidence, ...notes];
  const node = element("div", "Verdict", ...texts.filter(Boolean).map((text) => element("p", "", text)));
  let chosen = "";
  for (const cell of cells.filter(({ status }) => status === "differs" || status === "error")) {
    const link = button("Verdict-cell", `Cell ${cell.index + 1}: ${cell.status}`, () => {
      chosen = cell.id;
      dialog.reject();
    });
    node.append(link, diff(cell.detail));
  }
  const dialog = new Dialog({
    title: labelOf(proof),
    body: new Widget({ node }),
    buttons: [Dialog.okButton({ label: "Close" })],
  });
  await dialog.launch();
  goTo(view, chosen);
}
