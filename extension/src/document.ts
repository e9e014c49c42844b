import { Cell, ICellModel, isCodeCellModel } from "@jupyterlab/cells";
import type { INotebookContent } from "@jupyterlab/nbformat";
import { INotebookModel, NotebookPanel } from "@jupyterlab/notebook";
import { Signal } from "@lumino/signaling";

import { isAnswer, isBlank, ours } from "./cells";

/** A notebook's model and its views, with cells found by id. */
export class Document {
  readonly views = new Set<NotebookPanel>();
  /** Cells were added, moved or removed, or a code cell or some metadata changed. */
  readonly edited = new Signal<this, void>(this);
  /** A cell has begun to run, or has new outputs. */
  readonly ran = new Signal<this, void>(this);
  private places: Map<string, number> | null = null;

  constructor(readonly model: INotebookModel) {
    this.watch(model.cells);
    model.cells.changed.connect((_, change) => {
      this.places = null;
      this.watch(change.newValues);
      this.edited.emit();
    }, this);
    model.metadataChanged.connect(() => this.edited.emit(), this);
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

  /** What a verdict is about, but for the outputs. Blank cells don't count: Shift-Enter adds one at the end. */
  codeAndRecord(): string {
    const cells = [...this.model.cells].filter((cell) => cell.type === "code" && !isBlank(cell));
    const { cells: digests, files } = ours(this.model);
    return JSON.stringify([cells.map((cell) => [cell.sharedModel.getSource(), cell.metadata.tags]), digests, files]);
  }

  snapshot(): INotebookContent {
    const notebook = this.model.toJSON() as INotebookContent;
    // Before nbformat 4.5, the JSON has no cell ids.
    const cells = notebook.cells.map((cell, index) => ({ ...cell, id: this.model.cells.get(index).id }));
    return { ...notebook, nbformat_minor: Math.max(notebook.nbformat_minor, 5), cells };
  }

  /** The code cells and our metadata, which is all that the kernel needs to watch a verdict. */
  outline(): INotebookContent {
    const cells = [...this.model.cells].filter(isCodeCellModel).map(({ id, sharedModel }) => {
      return {
        id,
        cell_type: "code",
        source: sharedModel.getSource(),
        metadata: {},
        outputs: [],
        execution_count: null,
      };
    });
    return { nbformat: 4, nbformat_minor: 5, metadata: { modelnb: this.model.metadata.modelnb }, cells };
  }

  /** All cells in their places, with only what the graph needs: code, tags, our metadata, and one cell's outputs. */
  sources(withOutputs?: string): INotebookContent {
    const cells = [...this.model.cells].map((cell) => {
      if (!isCodeCellModel(cell)) {
        return { id: cell.id, cell_type: "raw", source: "", metadata: {} };
      }
      const { id, metadata, sharedModel } = cell;
      const outputs = id === withOutputs ? cell.outputs.toJSON() : [];
      return { id, cell_type: "code", source: sharedModel.getSource(), metadata, outputs, execution_count: null };
    });
    return { nbformat: 4, nbformat_minor: 5, metadata: { modelnb: this.model.metadata.modelnb }, cells };
  }

  /** As `sources`, with the findings cells and the outputs of the answers. */
  withFindings(): INotebookContent {
    const notebook = this.sources();
    const cells = notebook.cells.map((outline, index) => {
      const cell = this.model.cells.get(index);
      return ours(cell).role === "findings" || isAnswer(cell) ? { ...cell.toJSON(), id: cell.id } : outline;
    });
    return { ...notebook, cells };
  }

  dispose(): void {
    Signal.clearData(this);
  }

  private watch(cells: Iterable<ICellModel>): void {
    for (const cell of cells) {
      if (isCodeCellModel(cell)) {
        cell.sharedModel.changed.connect((_, change) => {
          if (change.sourceChange || change.metadataChange?.has("tags")) {
            this.edited.emit();
          } else if (change.executionCountChange || change.streamOutputChange) {
            this.ran.emit();
          }
        }, this);
        // Not every change counts: a chart's renderer stores a screenshot in the output that it has drawn.
        cell.outputs.changed.connect((_, { type }) => {
          if (type === "add") {
            this.ran.emit();
          }
        }, this);
      }
    }
  }
}
