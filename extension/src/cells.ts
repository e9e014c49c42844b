/** What the metadata of a cell says. It comes from the file, so any shape may turn up. */

import { Cell, ICellModel, isCodeCellModel } from "@jupyterlab/cells";
import { NotebookPanel } from "@jupyterlab/notebook";

export function asRecord(value: unknown): Record<string, unknown> {
  return typeof value === "object" && value !== null ? (value as Record<string, unknown>) : {};
}

export function ours(holder: { getMetadata(key: string): unknown }): Record<string, unknown> {
  return asRecord(holder.getMetadata("modelnb"));
}

/** The header and the parameters serve all turns, so they belong to none. */
export function turnOf(cell: ICellModel): number | null {
  // One view may still hold a cell that the other has just removed.
  const { role, turn } = cell.isDisposed ? {} : ours(cell);
  return typeof turn === "number" && role !== "header" && role !== "parameters" ? turn : null;
}

/** A question that has had its turn, which may have been undone since. */
export function wasAsked(cell: ICellModel): boolean {
  const { role, undone } = ours(cell);
  return role === "question" || undone === true;
}

/** Gives each cell's role to the style sheet. */
export function markRoles(cells: readonly Cell[]): void {
  for (const { model, node } of cells) {
    const { role, undone } = ours(model);
    if (typeof role === "string") {
      node.dataset.modelnbRole = undone ? "undone" : role;
    } else {
      delete node.dataset.modelnbRole;
    }
  }
}

export function isQuestion(cell: ICellModel): boolean {
  return cell.type === "code" && /^\s*%%ask(\s|$)/.test(cell.sharedModel.getSource());
}

export function isAnswer(cell: ICellModel): boolean {
  return !cell.isDisposed && cell.type === "code" && ours(cell).role === "answer";
}

export function isBlank(cell: ICellModel): boolean {
  return cell.type === "code" && !cell.sharedModel.getSource().trim();
}

export function hasFailed(cell: ICellModel): boolean {
  if (cell.isDisposed || !isCodeCellModel(cell) || isQuestion(cell)) {
    return false;
  }
  return Array.from({ length: cell.outputs.length }, (_, index) => cell.outputs.get(index).type).includes("error");
}

/** Selects a cell, and scrolls to it. */
export function goTo({ content }: NotebookPanel, id: string, takesFocus: boolean): void {
  const index = content.widgets.findIndex((cell) => cell.model.id === id);
  if (index >= 0) {
    content.activeCellIndex = index;
    // It rejects when a later scroll overtakes it.
    content.scrollToItem(index).then(
      () => takesFocus && content.activate(),
      () => null,
    );
  }
}
