import { Dialog } from "@jupyterlab/apputils";
import { NotebookPanel } from "@jupyterlab/notebook";
import { Widget } from "@lumino/widgets";

import { goTo } from "./cells";
import { diffOf } from "./diffs";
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

/** `doubt` comes before the verdict's own warning, since a narrow badge cuts off its end. */
export function labelOf(proof: Proof, doubt = ""): string {
  const { verdict } = proof.result;
  const warning = [doubt, proof.result.warning].filter(Boolean).join("; ");
  if (isQualified(proof)) {
    return `${LABELS[verdict]} (${proof.state === "claim" ? "claimed" : "stale"})`;
  }
  return warning ? `${LABELS[verdict]}: ${warning}` : LABELS[verdict];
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
    node.append(link, diffOf(cell.detail.split("\n")));
  }
  const dialog = new Dialog({
    title: labelOf(proof),
    body: new Widget({ node }),
    buttons: [Dialog.okButton({ label: "Close" })],
  });
  await dialog.launch();
  goTo(view, chosen, true);
}
