import { Cell, ICellModel } from "@jupyterlab/cells";
import type { INotebookContent } from "@jupyterlab/nbformat";
import { INotebookModel, NotebookPanel } from "@jupyterlab/notebook";
import { Signal } from "@lumino/signaling";

import { isBlank } from "./cells";

/** A notebook's model and its views, with cells found by id. */
export class Document {
  readonly views = new Set<NotebookPanel>();
  /** Cells were added, moved or removed, or the source of a code cell changed. */
  readonly edited = new Signal<this, void>(this);
  private places: Map<string, number> | null = null;

  constructor(readonly model: INotebookModel) {
    this.watch(model.cells);
    model.cells.changed.connect((_, change) => {
      this.places = null;
      this.watch(change.newValues);
      this.edited.emit();
    }, this);
  }

  /** The view in which to show something. */
  get view(): NotebookPanel | undefined {
    const views = [...this.views];
    return views.find((view) => view.isVisible) ?? views[0];
  }

  indexOf(id: string): number | undefined {
    this.places ??= new Map(Array.from(this.model.cells, (cell, index) => [cell.id, index]));
    return this.places.get(id);
  }

  cell(id: string): ICellModel | undefined {
    const index = this.indexOf(id);
    return index === undefined ? undefined : this.model.cells.get(index);
  }

  /** The cell's widget in each view. */
  widgets(id: string): Cell[] {
    const index = this.indexOf(id);
    return index === undefined ? [] : [...this.views].map((view) => view.content.widgets[index]);
  }

  /** What a verdict is about. Blank cells don't count: Shift-Enter adds one at the end. */
  code(): string {
    const cells = [...this.model.cells].filter((cell) => cell.type === "code" && !isBlank(cell));
    return JSON.stringify(cells.map((cell) => cell.sharedModel.getSource()));
  }

  snapshot(): INotebookContent {
    const notebook = this.model.toJSON() as INotebookContent;
    // Before nbformat 4.5, the JSON has no cell ids.
    const cells = notebook.cells.map((cell, index) => ({ ...cell, id: this.model.cells.get(index).id }));
    return { ...notebook, nbformat_minor: Math.max(notebook.nbformat_minor, 5), cells };
  }

  dispose(): void {
    Signal.clearData(this);
  }

  private watch(cells: Iterable<ICellModel>): void {
    for (const cell of cells) {
      if (cell.type === "code") {
        cell.sharedModel.changed.connect((_, change) => {
          if (change.sourceChange) {
            this.edited.emit();
          }
        }, this);
      }
    }
  }
}
