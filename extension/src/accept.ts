/** The button that accepts the present inputs. It stands below each output that says they are not as expected. */

import { Cell, ICellModel, isCodeCellModel } from "@jupyterlab/cells";

import { asRecord, ours } from "./cells";
import { button, element } from "./dom";

export const ACCEPT = "Accept the Present Inputs";
/** How an answer of format 1 says that a parameter has changed. */
const WRITTEN_FOR = "This answer's wording was written for ";

/** Whether the cell has refused a table, shows a change in one, or is an answer that was worded for other values. */
export function showsChange(cell: ICellModel): boolean {
  if (cell.isDisposed || !isCodeCellModel(cell) || !["expectations", "answer"].includes(String(ours(cell).role))) {
    return false;
  }
  return cell.outputs.toJSON().some(({ ename, data, metadata }) => {
    const { input_changes: changes, unchecked_claims: unchecked } = asRecord(asRecord(metadata).modelnb);
    const text = String(asRecord(data)["text/plain"]);
    const isListed = [changes, unchecked].some((list) => Array.isArray(list) && list.length > 0);
    return ename === "UnexpectedTable" || isListed || text.includes(WRITTEN_FOR);
  });
}

/** Keeps one view's buttons in step with its cells. */
export class AcceptButtons {
  private readonly shown = new Map<Cell, HTMLElement>();
  private frame: number | null = null;

  constructor(
    private readonly cells: () => readonly Cell[],
    private readonly accept: () => void,
  ) {}

  /** A cell may print thousands of lines, so they are looked at once in a frame. */
  readonly refresh = (): void => {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      this.showBelow(this.cells().filter((cell) => cell.node.dataset.modelnbRole && showsChange(cell.model)));
    });
  };

  dispose(): void {
    cancelAnimationFrame(this.frame ?? 0);
    this.showBelow([]);
  }

  private showBelow(cells: readonly Cell[]): void {
    for (const [cell, node] of this.shown) {
      if (!cells.includes(cell)) {
        node.remove();
        this.shown.delete(cell);
      }
    }
    for (const cell of cells.filter((each) => !this.shown.has(each))) {
      const control = button("Accept-button", ACCEPT, this.accept);
      control.classList.add("jp-mod-styled");
      control.title = "Take the present data and parameters as the new normal. You can undo it.";
      const node = element("div", "Accept", control);
      this.shown.set(cell, node);
      // A cell that has not been in sight yet still lacks its input and its outputs.
      void cell.ready.then(() => this.shown.get(cell) === node && cell.node.append(node));
    }
  }
}
