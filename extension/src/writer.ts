import { ICellModel, MarkdownCell } from "@jupyterlab/cells";

import { Document } from "./document";
import { NewCell } from "./protocol";

/** Changes a document on another's behalf, and leaves the user's cursor and undo history as they are. */
export class Writer {
  /** True during such a change. */
  writing = false;

  constructor(readonly document: Document) {}

  write(change: () => void): void {
    this.writing = true;
    try {
      this.document.model.sharedModel.transact(change, false);
    } finally {
      this.writing = false;
    }
  }

  insert(index: number, cell: NewCell): void {
    this.saveCellIds();
    this.write(() => this.document.model.sharedModel.insertCell(index, cell));
    for (const widget of this.document.widgets(cell.id)) {
      if (widget instanceof MarkdownCell) {
        widget.rendered = true;
      }
    }
  }

  setSource(cell: ICellModel, source: string): void {
    // Only the part that differs is written, which keeps a cursor in the cell where it is.
    const old = cell.sharedModel.getSource();
    let same = 0;
    for (const character of old) {
      if (!source.startsWith(character, same)) {
        break;
      }
      same += character.length;
    }
    this.write(() => cell.sharedModel.updateSource(same, old.length, source.slice(same)));
    // By itself, a markdown cell renders only after a second without changes.
    this.document.widgets(cell.id).forEach((widget) => widget.update());
  }

  takeOut(id: string, successor?: NewCell): void {
    const index = this.document.indexOf(id);
    if (index === undefined) {
      return;
    }
    const notebooks = [...this.document.views].map((view) => view.content);
    const active = notebooks.filter((notebook) => notebook.activeCellIndex === index);
    const focused = active.find((notebook) => notebook.node.contains(window.document.activeElement));
    for (const notebook of active.filter((each) => each.mode === "edit")) {
      // Otherwise the neighbour that becomes active would open its editor.
      notebook.mode = "command";
    }
    // Two transactions: within one, JupyterLab loses track of the active cell.
    this.write(() => this.document.model.sharedModel.deleteCell(index));
    if (successor) {
      this.insert(index, successor);
    }
    for (const notebook of active) {
      notebook.activeCellIndex = index;
    }
    const cell = focused?.activeCell;
    void cell?.ready.then(() => cell.node.focus({ preventScroll: true }));
  }

  /** Files before nbformat 4.5 are saved without the ids that edits refer to. */
  private saveCellIds(): void {
    const shared = this.document.model.sharedModel;
    if (shared.nbformat_minor < 5) {
      (shared as { nbformat_minor: number }).nbformat_minor = 5;
    }
  }
}
