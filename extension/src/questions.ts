/** Making and finding question cells. */

import { JupyterFrontEnd } from "@jupyterlab/application";
import { ICellModel } from "@jupyterlab/cells";
import { Notebook, NotebookPanel } from "@jupyterlab/notebook";
import { UUID } from "@lumino/coreutils";

import { isBlank, turnOf, wasAsked } from "./cells";
import { KERNEL } from "./protocol";

export const ASK = "%%ask\n";

export function askAbout(name: string): string {
  const path = name.startsWith("-") ? `./${name}` : name;
  const quoted = /^[\w./-]+$/.test(path) ? path : `'${path.replaceAll("'", `'"'"'`)}'`;
  return `%%ask --data ${quoted}\n`;
}

/** Puts `source` in the active cell if that is blank, or else in a new one below. Returns the cell's id. */
export function addQuestion(notebook: Notebook, source: string): string {
  const active = notebook.activeCell?.model;
  if (active && isBlank(active)) {
    active.sharedModel.setSource(source);
    return active.id;
  }
  const index = notebook.activeCellIndex + 1;
  const cell = notebook.model!.sharedModel.insertCell(index, {
    cell_type: "code",
    source,
    metadata: { trusted: true },
  });
  notebook.activeCellIndex = index;
  notebook.deselectAll();
  return cell.id;
}

/** Opens the active cell's editor, with the cursor at the end. */
export async function startTyping(notebook: Notebook): Promise<void> {
  const cell = notebook.activeCell;
  if (!cell) {
    return;
  }
  void notebook.scrollToItem(notebook.activeCellIndex).catch(() => null);
  await cell.ready;
  notebook.mode = "edit";
  cell.editor?.setCursorPosition({ line: cell.editor.lineCount - 1, column: 0 });
  cell.editor?.focus();
}

/** The question of the active cell's turn. The nearest one above wins, since pasted cells repeat a turn's number. */
export function questionOf(notebook: Notebook): ICellModel | undefined {
  const turn = notebook.activeCell && turnOf(notebook.activeCell.model);
  if (turn === null) {
    return undefined;
  }
  const cells = notebook.widgets.map((widget) => widget.model);
  const below = cells.splice(notebook.activeCellIndex + 1);
  return [...cells.reverse(), ...below].find((cell) => turnOf(cell) === turn && wasAsked(cell));
}

/** The file is written before it opens, since Notebook 7 opens it in another browser tab. */
export async function newNotebook(app: JupyterFrontEnd, folder: string, source: string): Promise<void> {
  const { contents, kernelspecs } = app.serviceManager;
  const { path } = await contents.newUntitled({ path: folder, type: "notebook" });
  const name = kernelspecs.specs?.kernelspecs[KERNEL]?.display_name ?? KERNEL;
  const content = {
    nbformat: 4,
    nbformat_minor: 5,
    metadata: { kernelspec: { name: KERNEL, display_name: name, language: "python" } },
    cells: [{ id: UUID.uuid4(), cell_type: "code", source, metadata: {}, outputs: [], execution_count: null }],
  };
  await contents.save(path, { type: "notebook", format: "json", content });
  const options = { path, factory: "Notebook", kernel: { name: KERNEL } };
  const view: unknown = await app.commands.execute("docmanager:open", options);
  if (view instanceof NotebookPanel) {
    await Promise.all([view.context.ready, view.revealed]);
    await startTyping(view.content);
  }
}
