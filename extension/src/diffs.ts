/** A revision's changes, each shown at its cell. They belong to the page, and are not saved. */

import { Cell } from "@jupyterlab/cells";
import { PanelLayout, Widget } from "@lumino/widgets";

import { ours } from "./cells";
import { Document } from "./document";
import { button, element } from "./dom";
import { Diff } from "./protocol";

/** Lines that start with `+` are shown as added, and those with `-` as removed. */
export function diffOf(lines: readonly string[]): HTMLElement {
  const rows = lines.map((line) => {
    const name = line.startsWith("+") ? "added" : line.startsWith("-") ? "removed" : "line";
    return element("div", `Diff-${name}`, line || " ");
  });
  return element("pre", "Diff", ...rows);
}

export class Diffs {
  /** By the id of the cell. A diff goes when its cell no longer has the `source` that the revision gave it. */
  private readonly shown = new Map<string, { source: string; widgets: Widget[] }>();

  constructor(
    private readonly document: Document,
    private readonly undo: (question: string) => void,
  ) {
    document.edited.connect(() => {
      for (const [id, { source }] of this.shown) {
        if (document.cell(id)?.sharedModel.getSource() !== source) {
          this.close(id);
        }
      }
    }, this);
  }

  show(diff: Diff): void {
    this.close(diff.id);
    const source = this.document.cell(diff.id)?.sharedModel.getSource();
    if (source !== undefined) {
      this.shown.set(diff.id, { source, widgets: this.document.widgets(diff.id).map((cell) => this.add(cell, diff)) });
    }
  }

  dispose(): void {
    [...this.shown.keys()].forEach((id) => this.close(id));
  }

  private add(cell: Cell, { id, lines, question }: Diff): Widget {
    const title = element("strong", "", ours(cell.model).retracted ? "Retracted" : "Revised");
    const undo = button("Revision-undo", "Undo This Turn", () => this.undo(question));
    const hide = button("Revision-hide", "Hide", () => this.close(id));
    const widget = new Widget({
      node: element("section", "Revision", element("div", "Revision-head", title, undo, hide), diffOf(lines)),
    });
    widget.node.ariaLabel = "The change of this cell";
    // A cell that has not been in sight yet has no parts. The diff goes below its header and its input.
    void cell.ready.then(() => widget.isDisposed || (cell.layout as PanelLayout).insertWidget(2, widget));
    return widget;
  }

  private close(id: string): void {
    this.shown.get(id)?.widgets.forEach((widget) => widget.dispose());
    this.shown.delete(id);
  }
}
