import { ICellModel, isCodeCellModel } from "@jupyterlab/cells";

import { markRoles, ours } from "./cells";
import { Diffs } from "./diffs";
import { Document } from "./document";
import { Edit, NewCell } from "./protocol";
import { Runs } from "./runs";
import { Writer } from "./writer";

/** The kernel has filtered the outputs, as it does for a cell that runs. */
function trusted(cell: NewCell): NewCell {
  return cell.cell_type === "code" ? { ...cell, metadata: { ...cell.metadata, trusted: true } } : cell;
}

/** Applies the kernel's edits to the document. */
export class Editor extends Writer {
  constructor(
    document: Document,
    private readonly runs: Runs,
    private readonly diffs: Diffs,
  ) {
    super(document);
  }

  async apply(edit: Edit): Promise<void> {
    switch (edit.op) {
      case "insert":
        if (!this.document.cell(edit.cell.id)) {
          const above = edit.after === null ? -1 : this.document.indexOf(edit.after);
          this.insert(above === undefined ? this.document.model.cells.length : above + 1, trusted(edit.cell));
        }
        return;
      case "replace":
        return this.replace(edit.id, edit.expected, edit.source);
      case "outputs":
        return this.setOutputs(edit);
      case "remove":
        if (this.unchanged(edit.id, edit.expected)) {
          this.takeOut(edit.id);
        }
        return;
      case "convert":
        return this.convert(edit);
      case "cell_metadata":
        return this.setCellMetadata(edit.id, edit.values);
      case "diff":
        return this.diffs.show(edit);
      case "metadata":
        return this.merge(edit.values);
    }
  }

  /** A kernel that was killed could neither remove the reply that it was writing, nor say why there is no answer. */
  endKilledTurn(question: string | null): void {
    [...this.document.model.cells].filter((cell) => ours(cell).draft).forEach((cell) => this.takeOut(cell.id));
    const cell = question === null ? undefined : this.document.cell(question);
    if (cell && isCodeCellModel(cell) && !cell.outputs.length) {
      const evalue = "The kernel ended during this turn. To ask again, run this cell.";
      cell.outputs.add({ output_type: "error", ename: "No answer", evalue, traceback: [`No answer. ${evalue}`] });
    }
  }

  merge(values: Record<string, unknown>): void {
    const { model } = this.document;
    const entries = Object.entries({ ...ours(model), ...values }).filter(([, value]) => value !== null);
    this.write(() => model.setMetadata("modelnb", Object.fromEntries(entries)));
  }

  private unchanged(id: string, expected: string | null): ICellModel | undefined {
    const cell = this.document.cell(id);
    return expected === null || cell?.sharedModel.getSource() === expected ? cell : undefined;
  }

  private replace(id: string, expected: string | null, source: string): void {
    const cell = this.unchanged(id, expected);
    if (cell) {
      this.setSource(cell, source);
    }
  }

  /** A cell that the user has edited stays. The new one then goes below it, if it has an id to spare. */
  private async convert({ cell, expected, spare_id }: Edit & { op: "convert" }): Promise<void> {
    if (this.unchanged(cell.id, expected)) {
      await this.runs.replied(cell.id);
    }
    if (this.unchanged(cell.id, expected)) {
      this.takeOut(cell.id, trusted(cell));
    } else if (spare_id && this.document.cell(cell.id) && !this.unchanged(cell.id, String(cell.source))) {
      await this.apply({ op: "insert", cell: { ...cell, id: spare_id }, after: cell.id });
    }
  }

  private setCellMetadata(id: string, values: Record<string, unknown>): void {
    const cell = this.document.cell(id);
    for (const [key, value] of Object.entries(values)) {
      this.write(() => (value === null ? cell?.deleteMetadata(key) : cell?.setMetadata(key, value)));
    }
    markRoles(this.document.widgets(id));
  }

  private async setOutputs(edit: Edit & { op: "outputs" }): Promise<void> {
    const live = await this.runs.endClaim(edit.id);
    const cell = this.unchanged(edit.id, edit.expected);
    if ((live && edit.claimed) || !cell || !isCodeCellModel(cell)) {
      return;
    }
    // Outputs from the file must be gone before the cell is trusted.
    cell.outputs.clear();
    cell.trusted = true;
    cell.outputs.fromJSON(edit.outputs);
    cell.executionCount = edit.count;
    // JupyterLab shows a cell as edited since its run until it has been running.
    cell.executionState = "running";
    cell.executionState = "idle";
  }
}
