/** Makes a document read as a merged version does, touching only the cells that differ. */

import { ICellModel, isCodeCellModel } from "@jupyterlab/cells";
import type { ICellMetadata, INotebookMetadata } from "@jupyterlab/nbformat";
import { Notebook } from "@jupyterlab/notebook";

import { markRoles } from "./cells";
import { same, sameResult, SavedCell, Version } from "./merge";
import { NewCell } from "./protocol";
import { Writer } from "./writer";

/** `present` is the document as it is now. */
export function applyVersion(writer: Writer, present: Version, wanted: Version): void {
  const { document } = writer;
  const ids = new Set(wanted.cells.map(({ id }) => id));
  const cells = new Map(present.cells.map((cell) => [cell.id, cell]));
  const restores = [...document.views].map((view) => noteScrollPosition(view.content, ids));
  present.cells.filter(({ id }) => !ids.has(id)).forEach(({ id }) => writer.takeOut(id));
  wanted.cells.forEach((cell, index) => {
    const old = cells.get(cell.id);
    const model = document.model.cells.length > index ? document.model.cells.get(index) : null;
    if (model?.id === cell.id && old?.cell_type === cell.cell_type && same(old.attachments, cell.attachments)) {
      updateCell(writer, model, old, cell);
    } else {
      if (old) {
        writer.takeOut(cell.id);
      }
      writer.insert(index, cell as NewCell);
      // A new markdown cell gets the trust that the user has given to the notebook.
      document.model.cells.get(index).trusted = false;
    }
  });
  writer.write(() => document.model.sharedModel.setMetadata(wanted.metadata as INotebookMetadata));
  restores.forEach((restore) => restore());
}

function updateCell(writer: Writer, model: ICellModel, old: SavedCell, cell: SavedCell): void {
  if (old.source !== cell.source) {
    if (!isCodeCellModel(model)) {
      model.trusted = false;
    }
    writer.setSource(model, cell.source);
  }
  if (!same(old.metadata, cell.metadata)) {
    const metadata = model.trusted && isCodeCellModel(model) ? { ...cell.metadata, trusted: true } : cell.metadata;
    writer.write(() => model.sharedModel.setMetadata(metadata as ICellMetadata));
    markRoles(writer.document.widgets(cell.id));
  }
  if (isCodeCellModel(model) && !sameResult(old, cell)) {
    // The trust must be gone before the file's outputs are drawn. The metadata is what a save would sign.
    model.outputs.clear();
    model.trusted = false;
    writer.write(() => model.deleteMetadata("trusted"));
    model.outputs.fromJSON(cell.outputs ?? []);
    model.executionCount = cell.execution_count ?? null;
  }
}

/** Returns a function that puts a cell in sight back at its height in the window, if cells above have moved it. */
function noteScrollPosition(notebook: Notebook, staying: ReadonlySet<string>): () => void {
  const { top, bottom } = notebook.outerNode.getBoundingClientRect();
  const anchor = [notebook.activeCell, ...notebook.widgets].find((cell) => {
    const box = cell && staying.has(cell.model.id) ? cell.node.getBoundingClientRect() : null;
    return box && box.bottom > top && box.top < bottom;
  });
  const height = anchor?.node.getBoundingClientRect().top ?? 0;
  return () => {
    requestAnimationFrame(() => {
      if (anchor?.node.isConnected) {
        notebook.outerNode.scrollTop += anchor.node.getBoundingClientRect().top - height;
      }
    });
  };
}
